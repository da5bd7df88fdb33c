version: "2"

run:
  build-tags: [e2e, interop, faults, bench]
  allow-serial-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - funlen
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - godox
    - intrange
    - makezero
    - misspell
    - nilerr
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      # Terminal output has nowhere to report its own failure.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    forbidigo:
      forbid:
        - pattern: ^[tbf]b?\.Skip(f|Now)?$
          msg: a test that cannot run fails
    funlen:
      lines: 80
      statements: -1
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # The daemon from the bottom up: vfs, batch, segment, partlog, logdirs, replication, group,
      # cluster, server. Each rule keeps one layer out of all those below it.
      rules:
        below-batch:
          files: ["**/storaged/internal/vfs/**", "!$test"]
          deny: [{pkg: github.com/cordwood-io/cordwood/storaged/internal/batch, desc: &upward a layer imports only those below it}]
        below-segment:
          files: ["**/storaged/internal/{vfs,batch}/**", "!$test"]
          deny: [{pkg: github.com/cordwood-io/cordwood/storaged/internal/segment, desc: *upward}]
        below-partlog:
          files: ["**/storaged/internal/{vfs,batch,segment}/**", "!$test"]
          deny: [{pkg: github.com/cordwood-io/cordwood/storaged/internal/partlog, desc: *upward}]
        below-logdirs:
          files: ["**/storaged/internal/{vfs,batch,segment,partlog}/**", "!$test"]
          deny: [{pkg: github.com/cordwood-io/cordwood/storaged/internal/logdirs, desc: *upward}]
        below-replication:
          files: ["**/storaged/internal/{vfs,batch,segment,partlog,logdirs}/**", "!$test"]
          deny: [{pkg: github.com/cordwood-io/cordwood/storaged/internal/replication, desc: *upward}]
        below-group:
          files: ["**/storaged/internal/{vfs,batch,segment,partlog,logdirs,replication}/**", "!$test"]
          deny: [{pkg: github.com/cordwood-io/cordwood/storaged/internal/group, desc: *upward}]
        below-cluster:
          files: ["**/storaged/internal/{vfs,batch,segment,partlog,logdirs,replication,group}/**", "!$test"]
          deny:
            - {pkg: github.com/cordwood-io/cordwood/storaged/internal/cluster, desc: *upward}
            - {pkg: github.com/cordwood-io/cordwood/api, desc: &kubernetes only cluster and the layers above it know Kubernetes}
            - {pkg: k8s.io, desc: *kubernetes}
        below-server:
          files: ["**/storaged/internal/{vfs,batch,segment,partlog,logdirs,replication,group,cluster}/**", "!$test"]
          deny: [{pkg: github.com/cordwood-io/cordwood/storaged/internal/server, desc: *upward}]
        daemon:
          files: ["**/storaged/**", "**/api/v1alpha1/**", "!$test"]
          deny:
            - {pkg: github.com/cordwood-io/cordwood/controllers, desc: operator and daemon share only api/}
            - {pkg: sigs.k8s.io/controller-runtime, desc: &memory it would double the daemon's resident memory}
            - {pkg: k8s.io/client-go/kubernetes, desc: *memory}
            - {pkg: k8s.io/client-go/informers, desc: *memory}
        operator:
          files: ["**/controllers/**", "**/cmd/cordwood-operator/**"]
          deny: [{pkg: github.com/cordwood-io/cordwood/storaged, desc: operator and daemon share only api/}]
  exclusions:
    rules:
      # Tables of cases are long, and a test reads better when it passes the name that it checks.
      - path: _test\.go$
        linters: [funlen, gocognit, unparam]
      # Internal names need a comment only where it adds something.
      - path: (^|/)internal/
        linters: [revive]
        text: "^exported: exported .* should have comment"

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/cordwood-io/cordwood]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
