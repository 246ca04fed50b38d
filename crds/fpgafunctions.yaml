apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fpgafunctions.kubefpga.io
spec:
  group: kubefpga.io
  scope: Namespaced
  names:
    kind: FpgaFunction
    listKind: FpgaFunctionList
    plural: fpgafunctions
    singular: fpgafunction
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Bitstreams, type: string, jsonPath: .spec.bitstreams}
        - {name: Devices, type: integer, jsonPath: .status.devices}
        - name: State
          type: string
          jsonPath: '.status.conditions[?(@.type=="Available")].reason'
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - name: Message
          type: string
          jsonPath: '.status.conditions[?(@.type=="Available")].message'
          priority: 1
      schema:
        openAPIV3Schema:
          description: >-
            Lets the pods of its namespace use one function on any kind of card that it has a build
            for. They ask for it as the resource kubefpga.io/<name>, and run on nodes in mode dra.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63
              message: the name can have at most 63 characters, since pods use it in a resource name
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [bitstreams]
              properties:
                bitstreams:
                  description: >-
                    The names of one to eight Bitstreams, best first, and at most one for each
                    interface. A pod gets exactly these builds.
                  type: array
                  minItems: 1
                  maxItems: 8
                  x-kubernetes-validations:
                    - rule: self.all(name, self.exists_one(other, other == name))
                      message: must not name a Bitstream twice
                  items:
                    type: string
                    maxLength: 253
                    x-kubernetes-validations:
                      - rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                        message: must be the name of a Bitstream, as `kubectl get bitstreams` shows it
            status:
              description: Written by the kubefpga controller.
              type: object
              properties:
                devices:
                  description: >-
                    How many devices can run it now, busy or idle: the card is there for this
                    namespace, and its node has the build's file.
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
