apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bitstreams.kubefpga.io
spec:
  group: kubefpga.io
  scope: Cluster
  names:
    kind: Bitstream
    listKind: BitstreamList
    plural: bitstreams
    singular: bitstream
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      # The URL is not among them, since it may hold a credential.
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: .status.ready}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: AFU, type: string, jsonPath: .spec.afuId}
        - {name: Serving, type: string, jsonPath: .status.serving}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Interface, type: string, jsonPath: .spec.interfaceId, priority: 1}
        - name: Message
          type: string
          jsonPath: '.status.conditions[?(@.type=="Ready")].message'
          priority: 1
      schema:
        openAPIV3Schema:
          description: >-
            A GBS, AOCX or xclbin file that every node with a matching card downloads into its
            store. `kubefpga bitstream manifest` writes one.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [interfaceId, afuId, url, sha256]
              # Names are shared by all teams, and `kubectl apply` replaces in silence.
              x-kubernetes-validations:
                # No earlier build could stay in service for other cards. Each build of an xclbin
                # has a new UUID, so there a new afuId is no sign of another function.
                - rule: >-
                    self.interfaceId == oldSelf.interfaceId &&
                    (self.afuId == oldSelf.afuId || has(oldSelf.owner) || has(self.format) ||
                    self.url.matches('[.]xclbin([?#].*)?$'))
                  message: >-
                    a Bitstream of this name holds another function, or is for other cards: give
                    yours another name, with --name of `kubefpga bitstream manifest`, or delete this
                    one first if it is yours; for a rebuilt xclbin, set spec.format to xclbin
                - rule: "!has(oldSelf.owner) || has(self.owner) && self.owner == oldSelf.owner"
                  messageExpression: >-
                    'a Bitstream of this name holds the file of namespace ' + oldSelf.owner +
                    ': give yours another name, with --name of `kubefpga bitstream manifest`, or ' +
                    'replace theirs with -n ' + oldSelf.owner
              # Each maxLength beside a rule only bounds its cost.
              properties:
                owner:
                  description: >-
                    The namespace that the file was shipped for. Once set, every write must keep
                    it; without one, only an xclbin's afuId can change. It grants nothing.
                  type: string
                  maxLength: 63
                format:
                  description: >-
                    Says that the file is an xclbin, whose afuId changes with each build. A URL that
                    ends in .xclbin says so too.
                  type: string
                  enum: [xclbin]
                interfaceId:
                  description: >-
                    The ID of the static region that the file was built for. For an xclbin it is the
                    interface UUID, or an old shell's timestamp as 16 hex digits.
                  type: string
                  maxLength: 128
                  x-kubernetes-validations:
                    - rule: self.matches('^[0-9a-f]{16}([0-9a-f]{16})?$')
                      message: must be 16 or 32 lower-case hex digits, no dashes
                      messageExpression: >-
                        'must be 16 or 32 lower-case hex digits, no dashes' +
                        (self.matches('^(-?[0-9a-fA-F]{2}){16}$')
                        ? ': write "' + self.replace('-', '').lowerAscii() + '"' : '')
                afuId:
                  description: The AFU ID of a GBS, the hash of an AOCX, or the UUID of an xclbin.
                  type: string
                  maxLength: 128
                  x-kubernetes-validations:
                    - rule: self.matches('^[0-9a-f]{32}([0-9a-f]{8})?$')
                      message: must be 32 or 40 lower-case hex digits, no dashes
                      messageExpression: >-
                        'must be 32 or 40 lower-case hex digits, no dashes' +
                        (self.matches('^(-?[0-9a-fA-F]{2}){16}([0-9a-fA-F]{8})?$')
                        ? ': write "' + self.replace('-', '').lowerAscii() + '"' : '')
                url:
                  description: >-
                    Where the file is: an HTTPS or HTTP URL, or an artifact in a registry as
                    `oci://HOST/PATH:TAG` or `oci://HOST/PATH@DIGEST`. `oci+http://` is for a
                    registry without TLS.
                  type: string
                  maxLength: 8192
                  x-kubernetes-validations:
                    - rule: self.matches('^(https?|oci|oci[+]http)://[^/?#[:space:]][^[:space:]]*$')
                      message: >-
                        must start with https:// or http:// and a host, or with oci:// or
                        oci+http://, and have no spaces
                    - rule: >-
                        !self.startsWith('oci') || self.matches(
                        '^[a-z+]+://([^/@]+/)?[a-z0-9][-a-z0-9._/]*(:[-a-zA-Z0-9_.]+)?(@sha256:[0-9a-f]{64})?$')
                      message: >-
                        must be oci://HOST/PATH:TAG or oci://HOST/PATH@sha256:HEX, with the path in
                        lower case, and no user or password
                sha256:
                  description: The digest of the whole file, as sha256sum prints it.
                  type: string
                  maxLength: 128
                  x-kubernetes-validations:
                    - rule: self.matches('^[0-9a-f]{64}$')
                      message: must be 64 lower-case hex digits, as sha256sum prints them
                signature:
                  description: >-
                    The file's ECDSA P-256 signature in base64, as `cosign sign-blob` prints it.
                    Agents that have public keys need it.
                  type: string
                  maxLength: 256
                  x-kubernetes-validations:
                    - rule: self.matches('^[A-Za-z0-9+/=[:space:]]*$')
                      message: must be base64
            status:
              description: Written by the kubefpga controller.
              type: object
              properties:
                ready:
                  description: readyNodes/wantedNodes, for display.
                  type: string
                readyNodes:
                  description: How many nodes have the file, checked, in their store.
                  type: integer
                  minimum: 0
                wantedNodes:
                  description: How many nodes are up and have a card with the interface.
                  type: integer
                  minimum: 0
                failedNodes:
                  description: How many nodes have failed to stage the file. They keep trying.
                  type: integer
                  minimum: 0
                failures:
                  description: The first five of those nodes by name.
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    properties:
                      node: {type: string}
                      reason: {type: string}
                      message: {type: string}
                inService:
                  description: >-
                    The digest of the newest build that pods get. It is spec.sha256 once that has
                    loaded on a card.
                  type: string
                serving:
                  description: The start of inService, for display.
                  type: string
                named:
                  description: An FpgaFunction or an FpgaPool names it, so nodes stage it also in a conflict.
                  type: boolean
                rollout:
                  description: How far the declared build is from being known to load.
                  type: object
                  properties:
                    sha256: {type: string}
                    state:
                      type: string
                      enum: [Pending, Trying, AwaitingPod, Proven, Rejected]
                    device:
                      description: The FpgaDevice that is trying it.
                      type: string
                goodBuilds:
                  description: >-
                    The builds that have loaded on a card and that pods may get, newest first. A pod
                    gets the first that its node has. One is left once every node has the newest.
                  type: array
                  maxItems: 3
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [sha256, interfaceId, afuId]
                    properties:
                      sha256: {type: string, pattern: '^[0-9a-f]{64}$'}
                      interfaceId: {type: string, pattern: '^[0-9a-f]{16,32}$'}
                      afuId: {type: string, pattern: '^[0-9a-f]{32,40}$'}
                      sources:
                        description: >-
                          As it was last declared, and as it was when it first loaded. A URL with a
                          user or a query is left out.
                        type: array
                        items:
                          type: object
                          properties:
                            url: {type: string}
                            signature: {type: string}
                previous:
                  description: The build before those, which nodes keep for a rollback.
                  type: object
                  properties:
                    sha256: {type: string}
                    proven:
                      description: It has loaded on a card, so it would need no trial.
                      type: boolean
                trials:
                  description: The trials of the declared build until one passes, and earlier failures.
                  type: array
                  maxItems: 8
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    properties:
                      sha256: {type: string}
                      device: {type: string}
                      deviceUid:
                        description: A failure stops counting when its FpgaDevice is made anew.
                        type: string
                      card: {type: string}
                      beganAt: {type: string}
                      endedAt: {type: string}
                      state:
                        description: Running, Lost, or as in the FpgaDevice's status.trial.
                        type: string
                      message: {type: string}
                observedGeneration:
                  description: The metadata.generation that this status describes.
                  type: integer
                  format: int64
                conditions:
                  description: Ready and Conflict.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64}
