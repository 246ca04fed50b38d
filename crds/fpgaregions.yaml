apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fpgaregions.fpga.intel.com
spec:
  group: fpga.intel.com
  scope: Namespaced
  names:
    kind: FpgaRegion
    listKind: FpgaRegionList
    plural: fpgaregions
    singular: fpgaregion
    shortNames: [fpga]
  versions:
    - name: v2
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Interface, type: string, jsonPath: .spec.interfaceId}
        - {name: Devices, type: integer, jsonPath: .status.devices}
        - name: State
          type: string
          jsonPath: '.status.conditions[?(@.type=="Available")].reason'
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            Lets the pods of its namespace take a whole card and program it themselves. They ask
            for it as the resource fpga.intel.com/<name>.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [interfaceId]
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
