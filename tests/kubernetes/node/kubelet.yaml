apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509: {clientCAFile: /var/lib/cert.pem}
clusterDNS: [192.0.2.1]
clusterDomain: cluster.local
resolvConf: "" # Pods learn nothing of the machine's name servers.
volumePluginDir: /var/lib/volume-plugins
makeIPTablesUtilChains: false
failSwapOn: false
# The defaults of these two need CAP_SYS_RESOURCE.
oomScoreAdj: 0
maxOpenFiles: 4096
# A disk that is nearly full must cost neither pods nor images, which cannot be pulled again.
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
