#!/usr/bin/env bash
# usage: deploy/root_filesystem.sh ROOT
# Fills ROOT with all that the runtime image holds: Smelt, and this system's C library.
set -euo pipefail
root=$(realpath -m "$1")

"$(dirname "$0")/../dev" install "$root/opt/smelt"
rm -r "$root"/opt/smelt/{include,python,lib/cmake}

binaries=("$root"/opt/smelt/bin/* "$root"/opt/smelt/lib/smelt/plugins/*.so)
ldd "${binaries[@]}" | grep -oP '(=> |^\t)\K/.*(?= \(0x)' | grep -vF "$root/" | sort -u |
  while read -r library; do install -D "$library" "$root$library"; done

# For TLS to S3.
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/ca-certificates.crt"
echo 'smelt:x:65532:65532::/var/lib/smelt:/sbin/nologin' >"$root/etc/passwd"
install -d -m 1777 "$root/tmp"
