version: "2"
run:
  timeout: 20m
  allow-parallel-runners: true
  build-tags: [e2e]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, forbidigo, misspell, modernize, nolintlint, revive, unconvert, unparam, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], path: '_test\.go$|internal/dev/'}
      - {linters: [forbidigo], path: runtime/buzz/claims\.go, text: only runtime/buzz/claims}
      - {linters: [forbidigo], path: runtime/buzz/outbox/lifecycle\.go, text: only runtime/buzz/outbox}
      - {linters: [forbidigo], path: runtime/lease\.go, text: TryLockTurns}
  settings:
    forbidigo:
      # Each lifecycle has one writer.
      analyze-types: true
      forbid:
        - {pattern: ^store\.Claims\.Put$, msg: only runtime/buzz/claims.go writes claims}
        - {pattern: ^store\.Outbox\.(Update|Delete)$, msg: only runtime/buzz/outbox/lifecycle.go changes outbox items}
        - {pattern: \.TryLockTurns$, msg: only the lease writes turns}
    misspell:
      mode: restricted
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # The import table of docs/architecture.md. Each rule denies all of our packages but those it allows.
      rules:
        leaves:
          files: ["**/runtime/markdown/*.go", "**/runtime/nostr/*.go", "**/runtime/panics/*.go", "**/runtime/secret/*.go",
                  "**/runtime/textutil/*.go", "**/runtime/transport/*.go", "**/runtime/wait/*.go", "**/runtime/buzz/files/media/*.go",
                  "**/runtime/jsonlimit/*.go", "**/runtime/memnet/*.go", "**/runtime/registry/*.go",
                  "!$test"]
          deny: &ours [{pkg: buzz-hermes-acp/, desc: not in the import table of docs/architecture.md}]
        on-leaves:
          list-mode: lax
          files: ["**/runtime/retry/*.go", "**/runtime/store/*.go", "**/runtime/delivery/*.go", "**/skills/*.go", "**/acp/harness/*.go",
                  "**/runtime/slash/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/markdown$, buzz-hermes-acp/runtime/nostr$, buzz-hermes-acp/runtime/textutil$,
                  buzz-hermes-acp/runtime/wait$,
                  buzz-hermes-acp/runtime/jsonlimit$]
          deny: *ours
        relay:
          list-mode: lax
          files: ["**/runtime/relay/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/nostr$, buzz-hermes-acp/runtime/retry$, buzz-hermes-acp/runtime/textutil$,
                  buzz-hermes-acp/runtime/jsonlimit$, buzz-hermes-acp/runtime/transport$,
                  buzz-hermes-acp/runtime/panics$, buzz-hermes-acp/runtime/wait$]
          deny: *ours
        federated:
          list-mode: lax
          files: ["**/runtime/federated/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/nostr$, buzz-hermes-acp/runtime/panics$, buzz-hermes-acp/runtime/relay$,
                  buzz-hermes-acp/runtime/retry$, buzz-hermes-acp/runtime/secret$, buzz-hermes-acp/runtime/textutil$]
          deny: *ours
        exchange:
          list-mode: lax
          files: ["**/runtime/exchange/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/delivery$, buzz-hermes-acp/runtime/markdown$, buzz-hermes-acp/runtime/retry$,
                  buzz-hermes-acp/runtime/secret$, buzz-hermes-acp/runtime/textutil$, buzz-hermes-acp/runtime/transport$,
                  buzz-hermes-acp/runtime/panics$]
          deny: *ours
        followup:
          list-mode: lax
          files: ["**/runtime/followup/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/delivery$, buzz-hermes-acp/runtime/markdown$, buzz-hermes-acp/runtime/nostr$,
                  buzz-hermes-acp/runtime/panics$, buzz-hermes-acp/runtime/store$, buzz-hermes-acp/runtime/textutil$,
                  buzz-hermes-acp/runtime/wait$]
          deny: *ours
        record:
          list-mode: lax
          files: ["**/runtime/record/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/secret$, buzz-hermes-acp/runtime/store$, buzz-hermes-acp/runtime/textutil$,
                  buzz-hermes-acp/runtime/panics$, buzz-hermes-acp/runtime/wait$]
          deny: *ours
        runtime:
          list-mode: lax
          files: ["**/runtime/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/record$, buzz-hermes-acp/runtime/exchange$,
                  buzz-hermes-acp/runtime/delivery$, buzz-hermes-acp/runtime/markdown$, buzz-hermes-acp/runtime/nostr$,
                  buzz-hermes-acp/runtime/panics$, buzz-hermes-acp/runtime/secret$, buzz-hermes-acp/runtime/store$,
                  buzz-hermes-acp/runtime/wait$, buzz-hermes-acp/skills$, buzz-hermes-acp/runtime/slash$,
                  buzz-hermes-acp/runtime/textutil$, buzz-hermes-acp/runtime/followup$,
                  buzz-hermes-acp/runtime/registry$]
          deny: *ours
        llmapi:
          list-mode: lax
          files: ["**/runtime/llmapi/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/transport$, buzz-hermes-acp/runtime$, buzz-hermes-acp/runtime/retry$, buzz-hermes-acp/runtime/textutil$,
                  buzz-hermes-acp/runtime/jsonlimit$]
          deny: *ours
        hermes:
          list-mode: lax
          files: ["**/runtime/hermes/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/record$, buzz-hermes-acp/runtime/secret$, buzz-hermes-acp/runtime/transport$,
                  buzz-hermes-acp/runtime/followup$, buzz-hermes-acp/runtime/store$,
                  buzz-hermes-acp/runtime$, buzz-hermes-acp/runtime/llmapi$, buzz-hermes-acp/runtime/markdown$,
                  buzz-hermes-acp/runtime/retry$, buzz-hermes-acp/runtime/textutil$, buzz-hermes-acp/runtime/wait$,
                  buzz-hermes-acp/runtime/panics$]
          deny: *ours
        provider:
          list-mode: lax
          files: ["**/runtime/provider/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime$, buzz-hermes-acp/runtime/llmapi$, buzz-hermes-acp/runtime/panics$,
                  buzz-hermes-acp/runtime/retry$, buzz-hermes-acp/runtime/store$, buzz-hermes-acp/runtime/textutil$,
                  buzz-hermes-acp/tools$, buzz-hermes-acp/runtime/jsonlimit$, buzz-hermes-acp/runtime/registry$,
                  buzz-hermes-acp/runtime/transport$, buzz-hermes-acp/runtime/wait$]
          deny: *ours
        buzz-layer-1:
          list-mode: lax
          files: ["**/runtime/buzz/message/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/exchange$,
                  buzz-hermes-acp/runtime$, buzz-hermes-acp/runtime/markdown$, buzz-hermes-acp/runtime/nostr$,
                  buzz-hermes-acp/runtime/relay$, buzz-hermes-acp/runtime/retry$, buzz-hermes-acp/runtime/store$,
                  buzz-hermes-acp/runtime/textutil$, buzz-hermes-acp/runtime/wait$]
          deny: *ours
        buzz-layer-2:
          list-mode: lax
          files: ["**/runtime/buzz/directory/*.go", "**/runtime/buzz/outbox/*.go", "**/runtime/buzz/files/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/exchange$, buzz-hermes-acp/runtime/transport$,
                  buzz-hermes-acp/runtime$, buzz-hermes-acp/runtime/markdown$, buzz-hermes-acp/runtime/nostr$,
                  buzz-hermes-acp/runtime/relay$, buzz-hermes-acp/runtime/retry$, buzz-hermes-acp/runtime/store$,
                  buzz-hermes-acp/runtime/textutil$, buzz-hermes-acp/runtime/wait$, buzz-hermes-acp/runtime/delivery$,
                  buzz-hermes-acp/runtime/buzz/message$, buzz-hermes-acp/runtime/buzz/files/media$,
                  buzz-hermes-acp/runtime/panics$]
          deny: *ours
        buzz-layer-3:
          list-mode: lax
          files: ["**/runtime/buzz/status/*.go", "**/runtime/buzz/hops/*.go", "**/runtime/buzz/prompt/*.go",
                  "**/runtime/buzz/profile/*.go", "**/runtime/buzz/address/*.go", "**/runtime/buzz/poll/*.go",
                  "**/runtime/buzz/rights/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime$, buzz-hermes-acp/runtime/markdown$, buzz-hermes-acp/runtime/nostr$,
                  buzz-hermes-acp/runtime/relay$, buzz-hermes-acp/runtime/retry$, buzz-hermes-acp/runtime/store$,
                  buzz-hermes-acp/runtime/textutil$, buzz-hermes-acp/runtime/wait$, buzz-hermes-acp/runtime/secret$,
                  buzz-hermes-acp/skills$, buzz-hermes-acp/runtime/buzz/message$, buzz-hermes-acp/runtime/buzz/directory$,
                  buzz-hermes-acp/runtime/buzz/outbox$, buzz-hermes-acp/runtime/buzz/files$, buzz-hermes-acp/runtime/buzz/files/media$,
                  buzz-hermes-acp/runtime/delivery$, buzz-hermes-acp/runtime/buzz/rights$, buzz-hermes-acp/runtime/exchange$,
                  buzz-hermes-acp/runtime/transport$]
          deny: *ours
        buzz-layer-4:
          list-mode: lax
          files: ["**/runtime/buzz/approval/*.go", "**/runtime/buzz/channel/*.go", "**/runtime/buzz/workflow/*.go",
                  "**/runtime/buzz/questions/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/exchange$, buzz-hermes-acp/runtime/panics$,
                  buzz-hermes-acp/runtime$, buzz-hermes-acp/runtime/markdown$, buzz-hermes-acp/runtime/nostr$,
                  buzz-hermes-acp/runtime/relay$, buzz-hermes-acp/runtime/retry$, buzz-hermes-acp/runtime/store$,
                  buzz-hermes-acp/runtime/textutil$, buzz-hermes-acp/runtime/wait$, buzz-hermes-acp/runtime/secret$,
                  buzz-hermes-acp/skills$, buzz-hermes-acp/runtime/buzz/message$, buzz-hermes-acp/runtime/buzz/directory$,
                  buzz-hermes-acp/runtime/buzz/outbox$, buzz-hermes-acp/runtime/buzz/files$, buzz-hermes-acp/runtime/buzz/files/media$,
                  buzz-hermes-acp/runtime/buzz/status$, buzz-hermes-acp/runtime/buzz/hops$, buzz-hermes-acp/runtime/buzz/poll$,
                  buzz-hermes-acp/runtime/buzz/rights$, buzz-hermes-acp/runtime/buzz/address$]
          deny: *ours
        arc402:
          list-mode: lax
          files: ["**/runtime/arc402/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/textutil$, buzz-hermes-acp/runtime/transport$]
          deny: *ours
        hires:
          list-mode: lax
          files: ["**/runtime/buzz/hires/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime$, buzz-hermes-acp/runtime/arc402$, buzz-hermes-acp/runtime/followup$,
                  buzz-hermes-acp/runtime/markdown$, buzz-hermes-acp/runtime/nostr$, buzz-hermes-acp/runtime/panics$,
                  buzz-hermes-acp/runtime/record$, buzz-hermes-acp/runtime/retry$, buzz-hermes-acp/runtime/store$,
                  buzz-hermes-acp/runtime/textutil$, buzz-hermes-acp/runtime/wait$, buzz-hermes-acp/runtime/buzz/approval$,
                  buzz-hermes-acp/runtime/buzz/directory$, buzz-hermes-acp/runtime/buzz/message$, buzz-hermes-acp/runtime/buzz/outbox$]
          deny: *ours
        activity:
          list-mode: lax
          files: ["**/runtime/buzz/activity/*.go", "!$test"]
          allow: [buzz-hermes-acp/acp/update$, buzz-hermes-acp/runtime$, buzz-hermes-acp/runtime/nostr$, buzz-hermes-acp/runtime/relay$,
                  buzz-hermes-acp/runtime/retry$, buzz-hermes-acp/runtime/store$, buzz-hermes-acp/runtime/textutil$,
                  buzz-hermes-acp/runtime/wait$, buzz-hermes-acp/runtime/buzz/message$, buzz-hermes-acp/runtime/buzz/directory$]
          deny: *ours
        buzz:
          list-mode: lax
          files: ["**/runtime/buzz/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/buzz/activity$, buzz-hermes-acp/runtime/record$,
                  buzz-hermes-acp/runtime/arc402$, buzz-hermes-acp/runtime/buzz/hires$,
                  buzz-hermes-acp/runtime/exchange$, buzz-hermes-acp/runtime/followup$,
                  buzz-hermes-acp/runtime$, buzz-hermes-acp/runtime/markdown$, buzz-hermes-acp/runtime/nostr$,
                  buzz-hermes-acp/runtime/relay$, buzz-hermes-acp/runtime/retry$, buzz-hermes-acp/runtime/store$,
                  buzz-hermes-acp/runtime/textutil$, buzz-hermes-acp/runtime/wait$, buzz-hermes-acp/runtime/panics$,
                  buzz-hermes-acp/runtime/buzz/message$, buzz-hermes-acp/runtime/buzz/directory$, buzz-hermes-acp/runtime/buzz/outbox$,
                  buzz-hermes-acp/runtime/buzz/files$, buzz-hermes-acp/runtime/buzz/status$, buzz-hermes-acp/runtime/buzz/hops$,
                  buzz-hermes-acp/runtime/buzz/prompt$, buzz-hermes-acp/runtime/buzz/profile$, buzz-hermes-acp/runtime/buzz/approval$,
                  buzz-hermes-acp/runtime/buzz/channel$, buzz-hermes-acp/runtime/slash$, buzz-hermes-acp/runtime/buzz/questions$,
                  buzz-hermes-acp/runtime/buzz/address$, buzz-hermes-acp/runtime/buzz/workflow$, buzz-hermes-acp/runtime/buzz/rights$,
                  buzz-hermes-acp/runtime/registry$]
          deny: *ours
        listen:
          list-mode: lax
          files: ["**/runtime/buzz/listen/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/buzz/activity$,
                  buzz-hermes-acp/runtime$, buzz-hermes-acp/runtime/markdown$, buzz-hermes-acp/runtime/nostr$,
                  buzz-hermes-acp/runtime/relay$, buzz-hermes-acp/runtime/retry$, buzz-hermes-acp/runtime/store$,
                  buzz-hermes-acp/runtime/textutil$, buzz-hermes-acp/runtime/wait$, buzz-hermes-acp/runtime/buzz$,
                  buzz-hermes-acp/runtime/buzz/message$, buzz-hermes-acp/runtime/buzz/directory$,
                  buzz-hermes-acp/runtime/buzz/address$, buzz-hermes-acp/runtime/buzz/rights$,
                  buzz-hermes-acp/runtime/panics$]
          deny: *ours
        update:
          list-mode: lax
          files: ["**/acp/update/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime$, buzz-hermes-acp/runtime/markdown$, buzz-hermes-acp/runtime/textutil$]
          deny: *ours
        acp:
          list-mode: lax
          files: ["**/acp/*.go", "!$test"]
          allow: [buzz-hermes-acp/tools/project$, buzz-hermes-acp/tools/project/workspace$,
                  buzz-hermes-acp/acp/update$, buzz-hermes-acp/runtime/record$,
                  buzz-hermes-acp/runtime/delivery$, buzz-hermes-acp/runtime/exchange$,
                  buzz-hermes-acp/runtime$, buzz-hermes-acp/acp/harness$, buzz-hermes-acp/runtime/markdown$, buzz-hermes-acp/runtime/slash$,
                  buzz-hermes-acp/runtime/panics$, buzz-hermes-acp/runtime/textutil$, buzz-hermes-acp/tools$,
                  buzz-hermes-acp/runtime/jsonlimit$, buzz-hermes-acp/runtime/wait$]
          deny: *ours
        tools:
          list-mode: lax
          files: ["**/tools/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/panics$, buzz-hermes-acp/runtime/textutil$, buzz-hermes-acp/skills$,
                  buzz-hermes-acp/runtime/jsonlimit$, buzz-hermes-acp/runtime/wait$]
          deny: *ours
        search:
          list-mode: lax
          files: ["**/tools/project/search/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/panics$, buzz-hermes-acp/runtime/secret$, buzz-hermes-acp/runtime/textutil$]
          deny: *ours
        workspace-and-link:
          list-mode: lax
          files: ["**/tools/project/workspace/*.go", "**/tools/project/link/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/panics$, buzz-hermes-acp/runtime/retry$, buzz-hermes-acp/runtime/secret$,
                  buzz-hermes-acp/runtime/textutil$, buzz-hermes-acp/runtime/transport$, buzz-hermes-acp/tools/project/search$]
          deny: *ours
        project:
          list-mode: lax
          files: ["**/tools/project/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime$, buzz-hermes-acp/runtime/markdown$, buzz-hermes-acp/runtime/panics$,
                  buzz-hermes-acp/runtime/secret$, buzz-hermes-acp/runtime/textutil$, buzz-hermes-acp/tools$,
                  buzz-hermes-acp/tools/project/link$, buzz-hermes-acp/tools/project/workspace$]
          deny: *ours
        channeltools:
          list-mode: lax
          files: ["**/tools/channeltools/*.go", "!$test"]
          allow: [buzz-hermes-acp/tools$, buzz-hermes-acp/runtime/nostr$, buzz-hermes-acp/runtime/buzz/channel$]
          deny: *ours
        # The packages above cannot reach the fakes; this keeps them out of the rest of the binary.
        command:
          files: ["**/cmd/buzz-hermes-acp/*.go", "**/cmd/buzz-hermes-acp/internal/*/*.go", "!**/internal/testenv/*.go", "!$test"]
          deny:
            - {pkg: buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv, desc: only for tests}
            - {pkg: buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app/apptest, desc: only for tests}
            - {pkg: buzz-hermes-acp/acp/acptest, desc: only for tests}
            - {pkg: buzz-hermes-acp/acp/harness/harnesstest, desc: only for tests}
            - {pkg: buzz-hermes-acp/runtime/arc402/arc402test, desc: only for tests}
            - {pkg: buzz-hermes-acp/runtime/buzz/activity/activitytest, desc: only for tests}
            - {pkg: buzz-hermes-acp/runtime/buzz/buzztest, desc: only for tests}
            - {pkg: buzz-hermes-acp/runtime/check, desc: only for tests}
            - {pkg: buzz-hermes-acp/runtime/federated/federatedtest, desc: only for tests}
            - {pkg: buzz-hermes-acp/runtime/hermes/hermestest, desc: only for tests}
            - {pkg: buzz-hermes-acp/runtime/llmapi/llmtest, desc: only for tests}
            - {pkg: buzz-hermes-acp/runtime/relay/relaytest, desc: only for tests}
            - {pkg: buzz-hermes-acp/runtime/runtimetest, desc: only for tests}
