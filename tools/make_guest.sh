#!/usr/bin/env bash
# Build the virtual machine that test_v4l2.py boots: Debian's kernel, with the vivid and
# v4l2loopback drivers. Needs Debian on x86-64, with busybox-static, cpio, kmod, gcc and make.
#
#   tools/make_guest.sh FOLDER && export WHITENER_EDGE_GUEST=FOLDER
set -euo pipefail
mkdir -p "$1"
guest=$(realpath "$1")
init=$(realpath "$(dirname "$0")/../tests/guest/init")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

needs() { apt-cache depends "$1" | awk -v kind="$2" '/Depends/ && index($2, kind) == 1 { print $2 }'; }
image=$(needs linux-image-amd64 linux-image-)
release=${image#linux-image-}
apt-get -qq -o APT::Sandbox::User="$(id -un)" download v4l2loopback-dkms "$image" \
    "linux-headers-$release" $(needs "linux-headers-$release" linux-)
ls ./*.deb | xargs -P 2 -I {} dpkg -x {} root
[[ -d root/lib/modules ]] || ln -s usr/lib root/lib
cp root/boot/vmlinuz-* "$guest/kernel"

headers=$work/root/usr/src/linux-headers-$release
sed -i "s|/usr/src/|$work/root/usr/src/|" "$headers/Makefile"
loopback=$(echo "$work"/root/usr/src/v4l2loopback-*)
make --silent -C "$headers" M="$loopback" modules 2>&1 | grep -v "BTF" || true
cp "$loopback/v4l2loopback.ko" "root/lib/modules/$release/kernel"
depmod -b root "$release"

mkdir -p initrd/{bin,dev,host,proc,sys}
cp "$(command -v busybox)" initrd/bin
cp "$init" initrd/init
modprobe -d root -S "$release" --show-depends -a \
    virtio_pci virtio_blk 9pnet_virtio 9p crc32c_generic ext4 vivid v4l2loopback |
    awk '$1 == "insmod" { print $2 }' | sort -u | while read -r module; do
    install -D "$module" "initrd/lib/modules/$release/$(basename "$module")"
done
touch "initrd/lib/modules/$release/"modules.{order,builtin,builtin.modinfo}
depmod -b initrd "$release"
(cd initrd && find . | cpio --quiet -o -H newc) >"$guest/initrd"
