apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: acceleratorfunctions.fpga.intel.com
spec:
  group: fpga.intel.com
  scope: Namespaced
  names:
    kind: AcceleratorFunction
    listKind: AcceleratorFunctionList
    plural: acceleratorfunctions
    singular: acceleratorfunction
    shortNames: [af]
  versions:
    - name: v2
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Mode, type: string, jsonPath: .spec.mode}
        - {name: Interface, type: string, jsonPath: .spec.interfaceId}
        - {name: AFU, type: string, jsonPath: .spec.afuId}
        - {name: Devices, type: integer, jsonPath: .status.devices}
        - name: State
          type: string
          jsonPath: '.status.conditions[?(@.type=="Available")].reason'
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            Lets the pods of its namespace use one FPGA function, which they ask for as the
            resource fpga.intel.com/<name>.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [interfaceId, afuId, mode]
              properties:
                interfaceId:
                  description: >-
                    The ID of the card's static region, as `kubefpga scan` prints it: 8 to 32
                    lower-case hex digits.
                  type: string
                  # Only bounds the cost of the rule, whose message is clearer than a pattern's.
                  maxLength: 128
                  x-kubernetes-validations:
                    - rule: self.matches('^([0-9a-f]{2}){4,16}$')
                      message: must be 8 to 32 lower-case hex digits, an even number, no dashes
                      messageExpression: >-
                        'must be 8 to 32 lower-case hex digits, an even number, no dashes' +
                        (self.matches('^(-?[0-9a-fA-F]{2}){4,16}$')
                        ? ': write "' + self.replace('-', '').lowerAscii() + '"' : '')
                afuId:
                  description: >-
                    The ID of the function, as `kubefpga bitstream info` prints it: 8 to 40
                    lower-case hex digits.
                  type: string
                  # Only bounds the cost of the rule, whose message is clearer than a pattern's.
                  maxLength: 128
                  x-kubernetes-validations:
                    - rule: self.matches('^([0-9a-f]{2}){4,20}$')
                      message: must be 8 to 40 lower-case hex digits, an even number, no dashes
                      messageExpression: >-
                        'must be 8 to 40 lower-case hex digits, an even number, no dashes' +
                        (self.matches('^(-?[0-9a-fA-F]{2}){4,20}$')
                        ? ': write "' + self.replace('-', '').lowerAscii() + '"' : '')
                mode:
                  description: >-
                    With af, a pod gets a port that already holds the function; both IDs need 32
                    digits, or the afuId the 40 of an AOCX's hash. With region, it gets any port
                    with the interface, and the function is loaded before the container starts.
                  type: string
                  enum: [af, region]
            status:
              description: Written by the kubefpga controller.
              type: object
              properties:
                devices:
                  description: How many devices in the cluster can serve this mapping.
                  type: integer
                  minimum: 0
                observedGeneration:
                  description: The metadata.generation that this status describes.
                  type: integer
                  format: int64
                conditions:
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
