apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kerneltunings.kubefpga.io
spec:
  group: kubefpga.io
  scope: Namespaced
  names:
    kind: KernelTuning
    listKind: KernelTuningList
    plural: kerneltunings
    singular: kerneltuning
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Functions, type: string, jsonPath: .spec.functions}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Accepted")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            CLBlast parameter sets. A container of this namespace that asks for one of the functions
            gets the entries as JSON in the variable KUBEFPGA_TUNING.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [functions, entries]
              properties:
                functions:
                  description: Names of mappings in this namespace, without a prefix.
                  type: array
                  minItems: 1
                  maxItems: 64
                  x-kubernetes-list-type: atomic
                  items: {type: string, maxLength: 253, pattern: '^[a-z0-9.-]+$'}
                entries:
                  description: >-
                    Parameter sets, as `kubefpga tuning import` writes them. For each kernel and
                    precision a device gets the one that fits it best, by CLBlast's rules.
                  type: array
                  minItems: 1
                  maxItems: 256
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    [kernel, precision, vendor, type, architecture, device]
                  items:
                    type: object
                    required: [kernel, precision, parameters]
                    properties:
                      kernel:
                        description: The kernel's name in CLBlast's database.
                        type: string
                        enum: [Copy, GemmRoutine, Invert, Pad, Padtranspose, Transpose, TrsvRoutine,
                               Xaxpy, Xconvgemm, Xdot, Xgemm, XgemmDirect, Xgemv, XgemvFast,
                               XgemvFastRot, Xger]
                      precision:
                        description: >-
                          16 is half, 32 single, 64 double, 3232 complex single and 6464 complex
                          double. An entry never serves another precision.
                        type: integer
                        enum: [16, 32, 64, 3232, 6464]
                      vendor:
                        description: The device's vendor, such as Intel, or default.
                        type: string
                        default: default
                        maxLength: 128
                        pattern: '^[^\x00-\x1f]*$'
                      type:
                        description: The device's OpenCL type, or default.
                        type: string
                        default: default
                        enum: [CPU, GPU, accelerator, default]
                      architecture:
                        description: A GPU's architecture, such as SM7.5, or default.
                        type: string
                        default: default
                        maxLength: 128
                        pattern: '^[^\x00-\x1f]*$'
                      device:
                        description: The device's name, of which 50 bytes count, or default.
                        type: string
                        default: default
                        maxLength: 128
                        pattern: '^[^\x00-\x1f]*$'
                      parameters:
                        description: Every parameter of the kernel, and no other.
                        type: object
                        maxProperties: 16
                        x-kubernetes-map-type: atomic
                        additionalProperties: {type: integer, minimum: 0, maximum: 65536}
                        # src/tuning/kernel.c states the same rules, and a test compares the two.
                        x-kubernetes-validations:
                          - rule: >-
                              self.all(name, self[name] != 0 || name in ['GEMMK', 'LOCALPAD',
                              'PADA', 'PADB', 'PADTRA_PAD', 'SA', 'SB', 'STRM', 'STRN', 'TRA_PAD',
                              'TRA_SHUFFLE', 'XGEMM_MIN_INDIRECT_SIZE'])
                            message: a size, a count or a vector width must be 1 or more
                          - rule: >-
                              ['GEMMK', 'LOCALPAD', 'PADA', 'PADB', 'PADTRA_PAD', 'SA', 'SB',
                              'STRM', 'STRN', 'TRA_PAD', 'TRA_SHUFFLE'].all(name,
                              !(name in self) || self[name] <= 1)
                            message: >-
                              GEMMK, LOCALPAD, PADA, PADB, PADTRA_PAD, SA, SB, STRM, STRN, TRA_PAD
                              and TRA_SHUFFLE must be 0 or 1
                          - rule: >-
                              ['COPY_VW', 'TRA_WPT', 'VW', 'VW2', 'VW3', 'VWM', 'VWMD', 'VWN',
                              'VWND'].all(name, !(name in self) || self[name] in [1, 2, 4, 8, 16])
                            message: >-
                              a vector width (VW..., COPY_VW, TRA_WPT) must be 1, 2, 4, 8 or 16
                          - rule: >-
                              !has(self.VW2) || !has(self.WPT2) || self.VW2 == 0 ||
                              self.WPT2 % self.VW2 == 0
                            message: WPT2 must be a multiple of VW2
                          - rule: >-
                              !has(self.VW3) || !has(self.WPT3) || self.VW3 == 0 ||
                              self.WPT3 % self.VW3 == 0
                            message: WPT3 must be a multiple of VW3
                          - rule: '!has(self.WGS3) || !has(self.WPT3) || self.WGS3 >= self.WPT3'
                            message: WGS3 must be at least WPT3
                          # Only Xgemm has 16 parameters.
                          - rule: >-
                              size(self) != 16 || self.KWI > 0 && self.KWG % self.KWI == 0
                            message: KWG must be a multiple of KWI
                          - rule: >-
                              size(self) != 16 || [self.MDIMA, self.MDIMC].all(n,
                              n * self.VWM > 0 && self.MWG % (n * self.VWM) == 0)
                            message: MWG must be a multiple of MDIMA*VWM and of MDIMC*VWM
                          - rule: >-
                              size(self) != 16 || [self.NDIMB, self.NDIMC].all(n,
                              n * self.VWN > 0 && self.NWG % (n * self.VWN) == 0)
                            message: NWG must be a multiple of NDIMB*VWN and of NDIMC*VWN
                          - rule: >-
                              size(self) != 16 || self.GEMMK != 0 || [self.MDIMA, self.NDIMB].all(n,
                              n > 0 && self.MDIMC * self.NDIMC >= n &&
                              self.KWG % (self.MDIMC * self.NDIMC / n) == 0)
                            message: >-
                              with GEMMK=0, KWG must be a multiple of MDIMC*NDIMC/MDIMA and of
                              MDIMC*NDIMC/NDIMB
                          - rule: >-
                              size(self) != 16 || self.GEMMK != 1 ||
                              self.VWN > 0 && self.KREG % self.VWN == 0
                            message: with GEMMK=1, KREG must be a multiple of VWN
                          # Only XgemmDirect and Xconvgemm have 10.
                          - rule: >-
                              size(self) != 10 || [self.KWID, self.MDIMAD * self.VWMD,
                              self.MDIMCD * self.VWMD, self.NDIMBD * self.VWND,
                              self.NDIMCD * self.VWND].all(n, n > 0 && self.WGD % n == 0)
                            message: >-
                              WGD must be a multiple of KWID, MDIMAD*VWMD, MDIMCD*VWMD, NDIMBD*VWND
                              and NDIMCD*VWND
                          - rule: >-
                              size(self) != 10 || [self.MDIMAD, self.NDIMBD].all(n,
                              n > 0 && self.MDIMCD * self.NDIMCD >= n &&
                              self.WGD % (self.MDIMCD * self.NDIMCD / n) == 0)
                            message: >-
                              WGD must be a multiple of MDIMCD*NDIMCD/MDIMAD and of
                              MDIMCD*NDIMCD/NDIMBD
                    x-kubernetes-validations:
                      - rule: >-
                          self.kernel != 'Xdot' || self.parameters.all(name,
                          self.parameters[name] > 0 && 65536 % self.parameters[name] == 0)
                        message: the work-group sizes of Xdot must be powers of two
                      - rule: >-
                          self.kernel != 'Copy' || size(self.parameters) == 4 && ['COPY_DIMX',
                          'COPY_DIMY', 'COPY_VW', 'COPY_WPT'].all(name, name in self.parameters)
                        message: Copy takes exactly COPY_DIMX, COPY_DIMY, COPY_VW, COPY_WPT
                      - rule: >-
                          self.kernel != 'GemmRoutine' || size(self.parameters) == 1 &&
                          ['XGEMM_MIN_INDIRECT_SIZE'].all(name, name in self.parameters)
                        message: GemmRoutine takes exactly XGEMM_MIN_INDIRECT_SIZE
                      - rule: >-
                          self.kernel != 'Invert' || size(self.parameters) == 4 &&
                          ['INTERNAL_BLOCK_SIZE', 'LOCALPAD', 'TMMWGSX', 'TMMWGSY'].all(name, name
                          in self.parameters)
                        message: >-
                          Invert takes exactly INTERNAL_BLOCK_SIZE, LOCALPAD, TMMWGSX, TMMWGSY
                      - rule: >-
                          self.kernel != 'Pad' || size(self.parameters) == 4 && ['PAD_DIMX',
                          'PAD_DIMY', 'PAD_WPTX', 'PAD_WPTY'].all(name, name in self.parameters)
                        message: Pad takes exactly PAD_DIMX, PAD_DIMY, PAD_WPTX, PAD_WPTY
                      - rule: >-
                          self.kernel != 'Padtranspose' || size(self.parameters) == 3 &&
                          ['PADTRA_PAD', 'PADTRA_TILE', 'PADTRA_WPT'].all(name, name in
                          self.parameters)
                        message: Padtranspose takes exactly PADTRA_PAD, PADTRA_TILE, PADTRA_WPT
                      - rule: >-
                          self.kernel != 'Transpose' || size(self.parameters) == 4 && ['TRA_DIM',
                          'TRA_PAD', 'TRA_SHUFFLE', 'TRA_WPT'].all(name, name in self.parameters)
                        message: Transpose takes exactly TRA_DIM, TRA_PAD, TRA_SHUFFLE, TRA_WPT
                      - rule: >-
                          self.kernel != 'TrsvRoutine' || size(self.parameters) == 1 &&
                          ['TRSV_BLOCK_SIZE'].all(name, name in self.parameters)
                        message: TrsvRoutine takes exactly TRSV_BLOCK_SIZE
                      - rule: >-
                          self.kernel != 'Xaxpy' || size(self.parameters) == 3 && ['VW', 'WGS',
                          'WPT'].all(name, name in self.parameters)
                        message: Xaxpy takes exactly VW, WGS, WPT
                      - rule: >-
                          self.kernel != 'Xconvgemm' || size(self.parameters) == 10 && ['KWID',
                          'MDIMAD', 'MDIMCD', 'NDIMBD', 'NDIMCD', 'PADA', 'PADB', 'VWMD', 'VWND',
                          'WGD'].all(name, name in self.parameters)
                        message: >-
                          Xconvgemm takes exactly KWID, MDIMAD, MDIMCD, NDIMBD, NDIMCD, PADA, PADB,
                          VWMD, VWND, WGD
                      - rule: >-
                          self.kernel != 'Xdot' || size(self.parameters) == 2 && ['WGS1',
                          'WGS2'].all(name, name in self.parameters)
                        message: Xdot takes exactly WGS1, WGS2
                      - rule: >-
                          self.kernel != 'Xgemm' || size(self.parameters) == 16 && ['GEMMK', 'KREG',
                          'KWG', 'KWI', 'MDIMA', 'MDIMC', 'MWG', 'NDIMB', 'NDIMC', 'NWG', 'SA',
                          'SB', 'STRM', 'STRN', 'VWM', 'VWN'].all(name, name in self.parameters)
                        message: >-
                          Xgemm takes exactly GEMMK, KREG, KWG, KWI, MDIMA, MDIMC, MWG, NDIMB,
                          NDIMC, NWG, SA, SB, STRM, STRN, VWM, VWN
                      - rule: >-
                          self.kernel != 'XgemmDirect' || size(self.parameters) == 10 && ['KWID',
                          'MDIMAD', 'MDIMCD', 'NDIMBD', 'NDIMCD', 'PADA', 'PADB', 'VWMD', 'VWND',
                          'WGD'].all(name, name in self.parameters)
                        message: >-
                          XgemmDirect takes exactly KWID, MDIMAD, MDIMCD, NDIMBD, NDIMCD, PADA,
                          PADB, VWMD, VWND, WGD
                      - rule: >-
                          self.kernel != 'Xgemv' || size(self.parameters) == 2 && ['WGS1',
                          'WPT1'].all(name, name in self.parameters)
                        message: Xgemv takes exactly WGS1, WPT1
                      - rule: >-
                          self.kernel != 'XgemvFast' || size(self.parameters) == 3 && ['VW2',
                          'WGS2', 'WPT2'].all(name, name in self.parameters)
                        message: XgemvFast takes exactly VW2, WGS2, WPT2
                      - rule: >-
                          self.kernel != 'XgemvFastRot' || size(self.parameters) == 3 && ['VW3',
                          'WGS3', 'WPT3'].all(name, name in self.parameters)
                        message: XgemvFastRot takes exactly VW3, WGS3, WPT3
                      - rule: >-
                          self.kernel != 'Xger' || size(self.parameters) == 3 && ['WGS1', 'WGS2',
                          'WPT'].all(name, name in self.parameters)
                        message: Xger takes exactly WGS1, WGS2, WPT
            status:
              description: Written by the controller.
              type: object
              properties:
                conditions:
                  description: >-
                    Accepted is False, with the reason OverShare, Invalid or UnknownFunction, where
                    containers that the object is meant for do not get it.
                  type: array
                  maxItems: 8
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string, maxLength: 316}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string, maxLength: 1024}
                      message: {type: string, maxLength: 1024}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
