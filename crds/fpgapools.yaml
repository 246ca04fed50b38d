apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fpgapools.kubefpga.io
spec:
  group: kubefpga.io
  scope: Cluster
  names:
    kind: FpgaPool
    listKind: FpgaPoolList
    plural: fpgapools
    singular: fpgapool
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
      additionalPrinterColumns:
        - {name: AFU, type: string, jsonPath: .spec.afuId}
        - {name: Wanted, type: integer, jsonPath: .spec.replicas}
        - {name: Ready, type: integer, jsonPath: .status.readyReplicas}
        - {name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Bitstream, type: string, jsonPath: .spec.bitstream}
        - {name: Interface, type: string, jsonPath: .spec.interfaceId, priority: 1}
        - name: Message
          type: string
          jsonPath: '.status.conditions[?(@.type=="Ready")].message'
          priority: 1
      schema:
        openAPIV3Schema:
          description: Keeps a number of devices loaded with a function, by programming idle ones.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [replicas]
              x-kubernetes-validations:
                - rule: >-
                    has(self.bitstream) ? !has(self.interfaceId) && !has(self.afuId)
                    : has(self.interfaceId) && has(self.afuId)
                  message: give either bitstream, or both interfaceId and afuId
              properties:
                bitstream:
                  description: >-
                    The name of the Bitstream to load, in place of the two IDs. The pool follows it
                    also to a build with another ID, such as a rebuilt xclbin.
                  type: string
                  minLength: 1
                  maxLength: 253
                interfaceId:
                  type: string
                  maxLength: 64
                  x-kubernetes-validations:
                    - rule: self.matches('^([0-9a-f]{16}|[0-9a-f]{32})$')
                      message: must be 16 or 32 hex digits, in lower case and without dashes
                afuId:
                  description: The AFU ID of a GBS, the hash of an AOCX, or the UUID of an xclbin.
                  type: string
                  maxLength: 64
                  x-kubernetes-validations:
                    - rule: self.matches('^([0-9a-f]{32}|[0-9a-f]{40})$')
                      message: must be 32 or 40 hex digits, in lower case and without dashes
                replicas:
                  description: How many devices hold the function, whether or not a pod uses them.
                  type: integer
                  format: int32
                  minimum: 0
                nodeSelector:
                  description: The labels that a node must have, as in a pod. Empty selects all.
                  type: object
                  additionalProperties: {type: string}
            status:
              type: object
              properties:
                replicas:
                  description: The devices that belong to the pool.
                  type: integer
                  format: int32
                readyReplicas:
                  description: Those of them that hold the function.
                  type: integer
                  format: int32
                observedGeneration: {type: integer, format: int64}
                conditions:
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
