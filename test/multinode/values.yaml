agent:
  emulate:
    cards:
      - interfaceId: 69528db6eb31577a8c3668f9faa081f6
      - interfaceId: 69528db6eb31577a8c3668f9faa081f6
  poolIdleTime: 1s

# One replica on node1 and one on node2, after an upgrade too.
webhook:
  affinity: &not-on-node3
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: kubernetes.io/hostname, operator: NotIn, values: [node3]}
  topologySpreadConstraints: &one-on-each
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: DoNotSchedule
      labelSelector: {}
      matchLabelKeys: [app.kubernetes.io/component, pod-template-hash]
controller:
  affinity: *not-on-node3
  topologySpreadConstraints: *one-on-each
