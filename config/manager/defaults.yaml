# Defaults for every Topic's spec.pod and spec.storage; see docs/install.md.
pod: {}
storage: {}
