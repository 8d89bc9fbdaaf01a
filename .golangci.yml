version: "2"

run:
  build-tags: [e2e, renovate, kustomize_disable_go_plugin_support]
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
    - lll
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
    # Imports run one way: cmd, pkg, model, tasks, upup. Only tests may import upwards.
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
        pkg:
          files: ["${config-path}/pkg/**", "${config-path}/cmd/**", "!$test"]
          deny:
            - {pkg: github.com/clusterctl/clusterctl$, desc: the root only forwards; import pkg/run}
        model:
          files: ["${config-path}/model/**", "!$test"]
          deny:
            - {pkg: github.com/clusterctl/clusterctl$, desc: model imports only tasks and upup}
            - {pkg: github.com/clusterctl/clusterctl/pkg, desc: model imports only tasks and upup}
            - {pkg: os$, desc: files come in through an fs.FS}
            - {pkg: os/exec, desc: builders run no program}
            - {pkg: net/http, desc: builders never touch the network}
        tasks:
          files: ["${config-path}/tasks/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/clusterctl/clusterctl/tasks
            - github.com/clusterctl/clusterctl/upup
          deny:
            - {pkg: github.com/clusterctl/clusterctl, desc: tasks imports only upup}
        kube-parts:
          files: ["${config-path}/tasks/kube/internal/{ssa,readiness,inventory}/**", "!$test"]
          deny:
            - {pkg: github.com/clusterctl/clusterctl/tasks/kube/internal, desc: the lowest parts import no other}
        kube-review:
          files: ["${config-path}/tasks/kube/internal/review/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/clusterctl/clusterctl/tasks/kube/internal/ssa
          deny:
            - {pkg: github.com/clusterctl/clusterctl/tasks/kube/internal, desc: review imports only ssa}
        upup:
          files: ["${config-path}/upup/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/clusterctl/clusterctl/upup
          deny:
            - {pkg: github.com/clusterctl/clusterctl, desc: the engine imports nothing else of ours}
            - {pkg: github.com/scaleway, desc: the engine knows no cloud}
            - {pkg: k8s.io/client-go, desc: the engine knows no cloud}
    forbidigo:
      forbid:
        - {pattern: '^(fmt\.Print.*|print|println|os\.Exit|k?log\.(Fatal|Exit).*)$', msg: libraries neither print nor exit}
    gocognit:
      min-complexity: 35
    lll: {line-length: 120, tab-width: 4}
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
      # A raw string in a test is a document or an expected output, and a struct tag cannot be broken.
      - {path: '_test\.go$', linters: [lll], source: '`'}
      - {linters: [lll], source: ' `json:.*`$'}
      # Users' kustomizations have the deprecated fields, and kustomize still builds them.
      - {path: '^model/internal/kustomize/', linters: [staticcheck], text: '^SA1019: k\.'}
      # Only the packages that docs/library.md shows must document every exported name.
      - {path-except: '^(clusterctl\.go|upup/[^/]*|pkg/(health|sandbox)/[^/]*)$', linters: [revive], text: '^exported:'}
