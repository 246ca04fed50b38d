apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fpgadevices.kubefpga.io
spec:
  group: kubefpga.io
  scope: Cluster
  names:
    kind: FpgaDevice
    listKind: FpgaDeviceList
    plural: fpgadevices
    singular: fpgadevice
    shortNames: [fpgadev]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      selectableFields:
        - jsonPath: .spec.nodeName
        - jsonPath: .status.interfaceId
        - jsonPath: .status.mode
        - jsonPath: .status.afuId
        - jsonPath: .status.healthy
        - jsonPath: .status.holder.uid
        - jsonPath: .status.reservedFor
      additionalPrinterColumns:
        - {name: Node, type: string, jsonPath: .spec.nodeName}
        - {name: Mode, type: string, jsonPath: .status.mode}
        - {name: AFU, type: string, jsonPath: .status.afuId}
        - {name: Healthy, type: boolean, jsonPath: .status.healthy}
        - {name: Cordoned, type: boolean, jsonPath: .spec.cordoned}
        - {name: Pod, type: string, jsonPath: .status.holder.pod}
        - {name: Loads, type: integer, jsonPath: .status.programCount}
        - {name: Driver, type: string, jsonPath: .status.driver}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Namespace, type: string, jsonPath: .status.holder.namespace, priority: 1}
        - {name: Reserved, type: string, jsonPath: .status.reservedFor, priority: 1}
        - {name: Interface, type: string, jsonPath: .status.interfaceId, priority: 1}
        - {name: Pool, type: string, jsonPath: .spec.pool.name, priority: 1}
        - {name: NIC, type: string, jsonPath: .status.nearestNic.path, priority: 1}
        - {name: GPU, type: string, jsonPath: .status.nearestGpu.path, priority: 1}
        - {name: Celsius, type: integer, jsonPath: .status.temperatureCelsius, priority: 1}
      schema:
        openAPIV3Schema:
          description: >-
            One port of an FPGA card. The node's agent creates it and writes its status, and the
            controller writes its spec, except for `cordoned`. Deleting it is safe while the agent
            runs, which makes it again and forgets only a failed load and which AOCX the port holds.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [nodeName]
              properties:
                nodeName:
                  type: string
                  maxLength: 253
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: a device cannot move to another node}
                cordoned:
                  description: >-
                    While any of its ports has this, a card gets no new pod and no load for a pool.
                    `kubectl fpga cordon` sets it on all of them.
                  type: boolean
                function:
                  description: The function that the port must hold.
                  type: object
                  required: [interfaceId, afuId]
                  properties:
                    name:
                      description: The name of the mapping that allows it.
                      type: string
                    interfaceId: {type: string, pattern: '^[0-9a-f]{8,32}$'}
                    afuId: {type: string, pattern: '^[0-9a-f]{8,40}$'}
                    bitstream:
                      description: >-
                        The Bitstream that it must be loaded from. Without one, the IDs select the
                        file.
                      type: string
                      maxLength: 253
                    rejectedDigests:
                      description: >-
                        Payload digests of this function's builds that made a card fail. The agent
                        does not load them.
                      type: array
                      items: {type: string}
                grant:
                  description: Lets this container use the port, for as long as its claim stands.
                  type: object
                  required: [uid, container]
                  properties:
                    uid: {type: string}
                    container: {type: string}
                refusal:
                  description: Why the claim made at claimedAt was not granted.
                  type: object
                  required: [uid, container, claimedAt, reason]
                  properties:
                    uid: {type: string}
                    container: {type: string}
                    claimedAt: {type: string}
                    reason: {type: string}
                pool:
                  description: The FpgaPool whose function the agent loads while the port is idle.
                  type: object
                  required: [name, afuId]
                  properties:
                    name: {type: string}
                    afuId: {type: string, pattern: '^[0-9a-f]{8,40}$'}
                    bitstream:
                      description: As in function.
                      type: string
                      maxLength: 253
                    rejectedDigests:
                      description: As in function.
                      type: array
                      items: {type: string}
                    provenDigests:
                      description: >-
                        For a file that no Bitstream declares, the builds that some port holds.
                        Any other needs a trial.
                      type: array
                      items: {type: string}
                trial:
                  description: This is the one port that may load a build that no card has loaded.
                  type: object
                  required: [id, afuId]
                  properties:
                    id:
                      description: When it was ordered.
                      type: string
                      maxLength: 39
                    afuId: {type: string, pattern: '^[0-9a-f]{8,40}$'}
                    bitstream:
                      description: Absent, as is sha256, for a pool's file that no Bitstream declares.
                      type: string
                    sha256: {type: string}
                    rejectedDigests:
                      description: As in function.
                      type: array
                      items: {type: string}
                fence:
                  description: Confirms that the node is tainted for the move requested at that time.
                  type: object
                  required: [request, expiresAt]
                  properties:
                    request: {type: string}
                    expiresAt:
                      description: When the taint goes even if the move has not ended.
                      type: string
            status:
              type: object
              properties:
                id:
                  description: The PCI address and port number, as kubelet knows the device.
                  type: string
                pciAddress: {type: string}
                cardId:
                  description: >-
                    The PCI address that the ports of one card share, also where each is a virtual
                    function.
                  type: string
                driver:
                  description: dfl, intel-fpga, xocl or emulated.
                  type: string
                vendor:
                  description: intel or amd.
                  type: string
                shell:
                  description: The name (VBNV) of an Alveo card's shell.
                  type: string
                shellTimestamp:
                  description: What files must match on an old shell, which has no interface UUID.
                  type: integer
                  format: int64
                serial:
                  description: An Alveo card's serial number.
                  type: string
                linkWidth:
                  description: The PCIe lanes that an Alveo card has got.
                  type: integer
                maxLinkWidth:
                  description: The lanes that it could use.
                  type: integer
                numaNode: {type: integer}
                interfaceId: {type: string}
                afuId:
                  description: The function that the port holds.
                  type: string
                mode:
                  type: string
                  enum: [af, region, regiondevel, dra]
                resource:
                  description: The name under which kubelet is offered the port; in mode dra, the driver's.
                  type: string
                healthy:
                  description: The Healthy condition says why not.
                  type: boolean
                programCount:
                  description: How often the agent has loaded the port.
                  type: integer
                  format: int64
                bitstream:
                  description: The build that the agent loaded, while the port holds it.
                  type: object
                  properties:
                    storeId:
                      description: The AFU ID of a GBS, the hash of an AOCX, or the UUID of an xclbin.
                      type: string
                    payloadSha256: {type: string}
                    sha256:
                      description: Of the whole file.
                      type: string
                    name:
                      description: The Bitstream that declared the file, if one did.
                      type: string
                failedBitstream:
                  description: >-
                    The build whose load failed. No card is given it again if it is the likely
                    cause, or has failed on two ports, unless some port holds it.
                  type: object
                  properties:
                    storeId: {type: string}
                    payloadSha256: {type: string}
                    sha256: {type: string}
                    name: {type: string}
                    likelyCause:
                      description: The card's error points to the file, not to the card.
                      type: boolean
                trial:
                  description: What has become of spec.trial.
                  type: object
                  properties:
                    id: {type: string}
                    afuId: {type: string}
                    sha256: {type: string}
                    state:
                      description: >-
                        Declined leaves the card untouched. Failed may be the card's fault, and
                        Refused is the file's.
                      type: string
                      enum: [Accepted, Loading, Passed, Declined, Failed, Refused]
                    message: {type: string}
                wantsTrial:
                  description: The port's pod or pool waits for some card to try this build.
                  type: object
                  properties:
                    afuId: {type: string}
                    sha256: {type: string}
                bitstreams:
                  description: >-
                    The builds of the interface's Bitstreams, and how far this node is with each.
                    One of the node's ports with that interface has it for all.
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      sha256: {type: string}
                      state:
                        description: Ready, Downloading, or the reason of a failure.
                        type: string
                      message: {type: string}
                storedFunctions:
                  description: >-
                    The functions for which the node's store has a file that no Bitstream
                    declares, or that serves until its Bitstream's first build does. Absent where that is not known.
                  type: array
                  maxItems: 256
                  items: {type: string}
                holder:
                  description: >-
                    Present while kubelet has given the port to a pod, with what is known of it.
                  type: object
                  properties:
                    namespace: {type: string}
                    pod: {type: string}
                    uid: {type: string}
                lastNamespace:
                  description: The namespace of the last pod that started on the port.
                  type: string
                memoryUsedBy:
                  description: The namespace whose data the card's memory has.
                  type: string
                reservedFor:
                  description: >-
                    Only this namespace's pods start on the card, since its memory cannot be
                    cleared, or one of them is using it.
                  type: string
                reservedAt:
                  description: >-
                    For memory that cannot be cleared, when the last of those pods started.
                    `kubectl fpga release` sets the annotation kubefpga.io/release to this value,
                    on any of the card's ports, which releases it once no pod holds it.
                  type: string
                claim:
                  description: >-
                    The container that kubelet is starting, or has started, on the port. In mode
                    dra, the ResourceClaim and the first of its pods, with an empty container.
                  type: object
                  required: [namespace, pod, uid, container, devices, claimedAt]
                  properties:
                    namespace: {type: string}
                    pod: {type: string}
                    uid: {type: string}
                    container: {type: string}
                    resourceClaim:
                      description: In mode dra, the ResourceClaim, which is in that namespace.
                      type: object
                      required: [name, uid]
                      properties:
                        name: {type: string}
                        uid: {type: string}
                    devices:
                      description: >-
                        All of the container's devices of this resource, or of the ResourceClaim's.
                      type: array
                      maxItems: 64
                      items: {type: string}
                    claimedAt:
                      description: Renewed at each attempt to start, until one is granted.
                      type: string
                moveRequestedAt:
                  description: >-
                    Present while the port leaves its resource name, for which the node is tainted.
                  type: string
                nearestNic:
                  description: The NIC with the shortest PCIe path to the card.
                  type: object
                  properties: &neighbour
                    pciAddress: {type: string}
                    name: {type: string}
                    path: {type: string, enum: [PIX, PXB, PHB, SYS]}
                nearestGpu:
                  description: The GPU with the shortest PCIe path to the card.
                  type: object
                  properties: *neighbour
                temperatureCelsius: {type: integer}
                temperatureWarningCelsius:
                  description: The card's own threshold, from which it counts as too hot.
                  type: integer
                temperatureCriticalCelsius:
                  description: The card's own threshold, from which it may stop its function or shut down.
                  type: integer
                powerWatts: {type: integer}
                userClocks:
                  description: >-
                    As measured at the agent's last load or container start. Absent unless the port
                    holds a build that the agent loaded.
                  type: object
                  properties:
                    lowKhz: {type: integer}
                    highKhz: {type: integer}
                throttled:
                  description: The port is slowed down for heat or power.
                  type: boolean
                errors:
                  description: The card's error registers that are not zero.
                  type: object
                  additionalProperties: {type: string}
                conditions:
                  description: >-
                    Healthy: the port works. Offered: kubelet may hand it out in the node's mode.
                    Prepared: how the last attempt to make it ready for its claim or pool ended.
                    Intact, which is absent unless it is false: the port has not failed or lost its
                    function since its pod started.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
