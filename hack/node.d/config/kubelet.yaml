apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: /run/node/flex
maxPods: 250
clusterDomain: cluster.local
clusterDNS: [10.200.0.1]
resolvConf: ""
tlsCertFile: /run/node/pki/server.crt
tlsPrivateKeyFile: /run/node/pki/server.key
authentication:
  x509: {clientCAFile: /run/node/pki/ca.crt}
# The node is a guest on somebody's machine: it tolerates swap, a full disk and limits that it may
# not raise. No registry could bring back an image that it collected.
featureGates: {KubeletInUserNamespace: true}
failSwapOn: false
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
cgroupDriver: cgroupfs
