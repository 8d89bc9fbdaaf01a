version: "2"

run:
  build-tags: [e2e, kustomize_disable_go_plugin_support]
  timeout: 20m

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocritic
    - gocognit
    - gomoddirectives
    - intrange
    - misspell
    - modernize
    - nilnesserr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    # Each folder imports only those below it: cmd, the root package, model, tasks, internal, then upup and pkg.
    depguard:
      rules:
        everywhere:
          deny:
            - {pkg: k8s.io/kops, desc: kops is a model to learn from and not a dependency}
            - {pkg: k8s.io/client-go/kubernetes, desc: slow to build and to start; use dynamic or rest}
            - {pkg: k8s.io/client-go/discovery, desc: slow to build and to start; use rest}
            - {pkg: k8s.io/client-go/informers, desc: slow to build and to start; use a plain watch}
            - {pkg: k8s.io/client-go/dynamic/fake, desc: test against the sandbox's real API server}
            - {pkg: sigs.k8s.io/controller-runtime, desc: slow to build and to start; use dynamic or rest}
        product:
          files: ["!$test", "!${config-path}/tests/**"]
          deny:
            - {pkg: github.com/clusterctl/clusterctl/tests, desc: only for tests}
            - {pkg: github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest, desc: only for tests}
        libraries:
          files: ["!$test", "!${config-path}/cmd/**", "!${config-path}/tests/**"]
          deny:
            - {pkg: github.com/clusterctl/clusterctl/cmd, desc: nothing imports the command}
            - {pkg: github.com/spf13, desc: only the command knows flags}
        model:
          files: ["${config-path}/model/**", "!$test"]
          deny:
            - {pkg: github.com/clusterctl/clusterctl$, desc: "model imports only tasks, internal, upup and pkg"}
            - {pkg: os$, desc: files come in through an fs.FS}
            - {pkg: net/http, desc: builders never touch the network}
        tasks:
          files: ["${config-path}/tasks/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/clusterctl/clusterctl/internal
            - github.com/clusterctl/clusterctl/tasks/kube/internal
            - github.com/clusterctl/clusterctl/tasks/scaleway/internal
            - github.com/clusterctl/clusterctl/upup
            - github.com/clusterctl/clusterctl/pkg/dnsname
          deny:
            - {pkg: github.com/clusterctl/clusterctl, desc: "a target imports only internal, upup and pkg/dnsname"}
        kube-parts:
          files: ["${config-path}/tasks/kube/internal/{ssa,readiness,inventory}/**", "!$test"]
          deny:
            - {pkg: github.com/clusterctl/clusterctl/tasks, desc: the lowest parts of the target import no other}
        kube-review:
          files: ["${config-path}/tasks/kube/internal/review/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/clusterctl/clusterctl/tasks/kube/internal/ssa
          deny:
            - {pkg: github.com/clusterctl/clusterctl/tasks, desc: "of the target, review imports only ssa"}
        internal:
          files: ["${config-path}/internal/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/clusterctl/clusterctl/internal
            - github.com/clusterctl/clusterctl/upup
            - github.com/clusterctl/clusterctl/pkg
          deny:
            - {pkg: github.com/clusterctl/clusterctl, desc: "internal knows no task type: it imports only upup and pkg"}
        upup:
          files: ["${config-path}/upup/**", "!$test"]
          deny:
            - {pkg: github.com/clusterctl/clusterctl, desc: the engine imports nothing of ours}
            - {pkg: github.com/scaleway, desc: the engine knows no cloud}
            - {pkg: k8s.io/client-go, desc: the engine knows no cloud}
        pkg:
          files: ["${config-path}/pkg/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/clusterctl/clusterctl/pkg
          deny:
            - {pkg: github.com/clusterctl/clusterctl, desc: pkg imports only pkg}
    forbidigo:
      forbid:
        - {pattern: '^(fmt\.Print.*|print|println|os\.Exit|k?log\.(Fatal|Exit).*)$', msg: libraries neither print nor exit}
    gocognit:
      min-complexity: 35
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB,*testing.B,*rapid.T"}]
        - name: error-return
        - name: error-strings
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: unused-parameter
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: '(_test\.go|main\.go|^tests/.*)$', linters: [forbidigo]}
      - {path: '_test\.go$', linters: [gocognit, noctx]}
      - {path: '_test\.go$', linters: [modernize], text: '^stringsbuilder:'}
      # Users' kustomizations have the deprecated fields, and kustomize still builds them.
      - {path: '^model/internal/kustomize/', linters: [staticcheck], text: '^SA1019: k\.'}
      - {path: '(^|/)internal/', linters: [revive], text: '^exported:'}
