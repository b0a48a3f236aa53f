# The paths are those in a directory that `make dist` and pack have filled.
# No setting, key or state belongs to the package, so no upgrade or removal touches them.
name: buzz-hermes-acp
arch: ${PACKAGE_ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
release: "1"
section: net
maintainer: ${MAINTAINER}
description: |-
  Hermes Agent as a teammate in Buzz, editors and the terminal
  Connects a running Hermes Agent to Buzz channels and to ACP editors.
  It signs and posts each answer itself, and asks a person before a
  dangerous command runs.
umask: 0o022
contents:
  - {src: buzz-hermes-acp, dst: /usr/bin/buzz-hermes-acp, file_info: {mode: 0o755}}
  # Debian 12 and older keep units in /lib, and their packages may not put files on both sides of that link.
  - {src: unit.service, dst: /lib/systemd/system/buzz-hermes-acp.service, packager: deb, file_info: &readable {mode: 0o644}}
  - {src: unit.service, dst: /usr/lib/systemd/system/buzz-hermes-acp.service, packager: rpm, file_info: *readable}
  - {src: completion.bash, dst: /usr/share/bash-completion/completions/buzz-hermes-acp, file_info: *readable}
  - {src: completion.fish, dst: /usr/share/fish/vendor_completions.d/buzz-hermes-acp.fish, file_info: *readable}
  - {src: completion.zsh, dst: /usr/share/zsh/vendor-completions/_buzz-hermes-acp, packager: deb, file_info: *readable}
  - {src: completion.zsh, dst: /usr/share/zsh/site-functions/_buzz-hermes-acp, packager: rpm, file_info: *readable}
  - {dst: /usr/share/doc/buzz-hermes-acp, type: dir}
  - {src: "*.md", dst: /usr/share/doc/buzz-hermes-acp/}
  - {src: docs, dst: /usr/share/doc/buzz-hermes-acp/docs, type: tree}
  - {src: skills, dst: /usr/share/doc/buzz-hermes-acp/skills, type: tree}
scripts:
  postinstall: postinstall.sh
  preremove: preremove.sh
  postremove: postremove.sh
depends: [ca-certificates]
