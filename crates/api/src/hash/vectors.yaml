# Each case is a hash and the edits to its document's base that give it. The first four of each
# document are Karpenter's own results. The others were computed in Go by mitchellh/hashstructure
# v2.0.2, on the struct definitions of Karpenter v1.14.1 and with its options.

base:
  spec:
    nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
    requirements: []
    expireAfter: 720h
cases:
- ["6821555240594823858", {}]
- - "3585001658261092566"
  - spec.nodeClassRef.name: monitoring
    metadata.labels: {work_type: monitoring}
    spec.taints: [{key: dedicated, value: monitoring, effect: NoSchedule}]
- - "4012513481623584108"
  - spec.nodeClassRef: {group: eks.amazonaws.com, kind: NodeClass, name: default}
    spec.expireAfter: 336h
    spec.terminationGracePeriod: 24h
- - "4982684901400657622"
  - spec.nodeClassRef: {group: eks.amazonaws.com, kind: NodeClass, name: default}
    spec.expireAfter: 336h
    spec.terminationGracePeriod: 24h
    spec.taints: [{key: CriticalAddonsOnly, effect: NoSchedule}]
- ["6821555240594823858", {metadata: {}, spec.expireAfter: 720h0m0s, spec.requirements: [{key: a, operator: Exists}]}]
- ["1287117484082965808", {metadata.labels: {}}]
- ["15221960927805607518", {metadata.annotations: {}}]
- ["5449563874220392492", {metadata.labels: {a: "", b: c}, metadata.annotations: {note: é}}]
- ["17700736223175069915", {spec.taints: []}]
- ["3067911395857640775", {spec.startupTaints: []}]
- ["4608435550442842545", {spec.startupTaints: [{key: a, effect: NoExecute}, {key: b, effect: PreferNoSchedule}]}]
- ["14570655549190858106", {spec.taints: [{key: a, effect: NoExecute, timeAdded: "2030-01-01T02:00:00+02:00"}]}]
- ["17369979337536258260", {spec.expireAfter: Never}]
- ["15640125381500602090", {spec.expireAfter: 0s}]
- ["10356118934572431967", {spec.terminationGracePeriod: 0s}]
---
base:
  amiSelectorTerms: []
  subnetSelectorTerms: []
  securityGroupSelectorTerms: []
  role: role-1
  tags: {keyTag-1: valueTag-1, keyTag-2: valueTag-2}
  context: fake-context
  userData: userdata-test-1
  detailedMonitoring: false
  associatePublicIPAddress: false
  metadataOptions: {httpEndpoint: disabled, httpProtocolIPv6: disabled, httpPutResponseHopLimit: 1, httpTokens: optional}
  blockDeviceMappings:
  - deviceName: map-device-1
    ebs: &ebs
      deleteOnTermination: false
      encrypted: false
      iops: 0
      kmsKeyID: fakeKMSKeyID
      snapshotID: fakeSnapshot
      throughput: 0
      volumeSize: 2G
      volumeType: standard
  - deviceName: map-device-2
cases:
- ["2608468723537941485", {}]
- - "3564293065344858862"
  - blockDeviceMappings: [{deviceName: map-device-1, ebs: {<<: *ebs, volumeSize: 10G}}, {deviceName: map-device-2}]
- ["3585768058063247698", {role: null, instanceProfile: test-instance-profile}]
- ["12177489405137904098", {connectionTracking.tcpEstablishedTimeout: 300}]
- ["2608468723537941485", {ipPrefixCount: 2, subnetSelectorTerms: [{id: subnet-1}]}]
- ["7070152090107204844", {amiSelectorTerms: [{alias: al2023@latest}]}]
- ["2608468723537941485", {amiSelectorTerms: [{alias: al2023@latest}], amiFamily: Custom}]
- ["2472323583530084608", {amiFamily: Bottlerocket}]
- ["5263682275437387417", {tags: {}, userData: "", blockDeviceMappings: [], networkInterfaces: [], kubelet: {}, cpuOptions: {}}]
- ["7323143679707230779", {tags: null, userData: null, blockDeviceMappings: null, context: null, detailedMonitoring: true}]
- ["14201728641911494414", {blockDeviceMappings: [{}, {rootVolume: true, ebs: {volumeSize: 1024Gi, volumeInitializationRate: 100}}]}]
- ["15512154334004795142", {blockDeviceMappings: [{rootVolume: false, ebs: {volumeSize: 2000G}}, {ebs: {volumeSize: 80Gi}}]}]
- ["4092199554638322078", {blockDeviceMappings: [{ebs: {volumeSize: Ti}}]}]
- ["10395228354192000391", {placementGroupSelector.name: a, instanceStorePolicy: RAID0, cpuOptions.nestedVirtualization: enabled}]
- ["376078680678078888", {placementGroupSelector.id: pg-1, connectionTracking: {udpStreamTimeout: 60, udpTimeout: 30}}]
- - "11550042131817882377"
  - networkInterfaces:
    - {networkCardIndex: 0, deviceIndex: 0, interfaceType: interface}
    - {networkCardIndex: 1, deviceIndex: 2, interfaceType: efa-only}
- ["13875230115250296177", {kubelet: {clusterDNS: [], maxPods: 0, kubeReserved: {}, cpuCFSQuota: false}}]
- - "9860103309898939636"
  - kubelet:
      clusterDNS: [10.0.0.10, 10.0.0.11]
      maxPods: 110
      podsPerCore: 8
      systemReserved: {memory: 1024Mi}
      kubeReserved: {cpu: 1000m}
      evictionHard: {memory.available: 5%}
      evictionSoft: {memory.available: 10%, pid.available: "100"}
      evictionSoftGracePeriod: {memory.available: 1m30s, pid.available: 0s}
      evictionMaxPodGracePeriod: -1
      imageGCHighThresholdPercent: 85
      imageGCLowThresholdPercent: 80
      cpuCFSQuota: true
