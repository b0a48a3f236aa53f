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
  enable: [bodyclose, copyloopvar, depguard, errorlint, misspell, modernize, nolintlint, revive, unconvert, unparam, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
  settings:
    misspell:
      mode: restricted
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # The import table of docs/architecture.md. Each rule denies all of our packages but those it allows.
      rules:
        leaves:
          files: ["**/runtime/nostr/*.go", "**/runtime/store/*.go", "**/runtime/secret/*.go",
                  "**/runtime/transport/*.go", "**/runtime/wait/*.go", "**/runtime/markdown/*.go", "**/skills/*.go", "!$test"]
          deny: &ours [{pkg: buzz-hermes-acp/, desc: not in the import table of docs/architecture.md}]
        markdown-only:
          list-mode: lax
          files: ["**/runtime/delivery/*.go", "**/runtime/buzz/media/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/markdown$]
          deny: *ours
        nostr-only:
          list-mode: lax
          files: ["**/acp/harness/*.go", "**/runtime/relay/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/nostr$]
          deny: *ours
        runtime:
          list-mode: lax
          files: ["**/runtime/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime/panics$, buzz-hermes-acp/runtime/store$, buzz-hermes-acp/runtime/delivery$, buzz-hermes-acp/runtime/secret$,
                  buzz-hermes-acp/runtime/markdown$, buzz-hermes-acp/skills$]
          deny: *ours
        hermes:
          list-mode: lax
          files: ["**/runtime/hermes/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime$, buzz-hermes-acp/runtime/provider$, buzz-hermes-acp/runtime/wait$]
          deny: *ours
        provider:
          list-mode: lax
          files: ["**/runtime/provider/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime$, buzz-hermes-acp/runtime/store$, buzz-hermes-acp/tools$]
          deny: *ours
        buzz:
          list-mode: lax
          files: ["**/runtime/buzz/*.go", "**/runtime/buzz/listen/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime$, buzz-hermes-acp/runtime/store$, buzz-hermes-acp/runtime/relay$, buzz-hermes-acp/runtime/nostr$,
                  buzz-hermes-acp/runtime/secret$, buzz-hermes-acp/runtime/markdown$, buzz-hermes-acp/runtime/delivery$,
                  buzz-hermes-acp/runtime/buzz$, buzz-hermes-acp/runtime/buzz/media$, buzz-hermes-acp/runtime/wait$, buzz-hermes-acp/skills$]
          deny: *ours
        acp:
          list-mode: lax
          files: ["**/acp/*.go", "!$test"]
          allow: [buzz-hermes-acp/runtime$, buzz-hermes-acp/acp/harness$, buzz-hermes-acp/runtime/buzz$,
                  buzz-hermes-acp/runtime/markdown$, buzz-hermes-acp/tools$]
          deny: *ours
        tools:
          list-mode: lax
          files: ["**/tools/*.go", "!$test"]
          allow: [buzz-hermes-acp/skills$]
          deny: *ours
        channel-tools:
          list-mode: lax
          files: ["**/tools/channel/*.go", "!$test"]
          allow: [buzz-hermes-acp/tools$, buzz-hermes-acp/runtime/buzz$, buzz-hermes-acp/runtime/nostr$]
          deny: *ours
        # The packages above cannot reach the fakes; this keeps them out of the rest of the binary.
        command:
          files: ["**/cmd/buzz-hermes-acp/*.go", "**/door/*.go", "**/settings/*.go", "**/terminal/*.go", "!$test"]
          deny:
            - {pkg: buzz-hermes-acp/cmd/buzz-hermes-acp/internal/, desc: only for tests}
            - {pkg: buzz-hermes-acp/acp/acptest, desc: only for tests}
            - {pkg: buzz-hermes-acp/acp/harness/harnesstest, desc: only for tests}
            - {pkg: buzz-hermes-acp/runtime/hermes/hermestest, desc: only for tests}
            - {pkg: buzz-hermes-acp/runtime/relay/relaytest, desc: only for tests}
