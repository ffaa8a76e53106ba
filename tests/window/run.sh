#!/usr/bin/env bash
# Tries the extension in a real Blender window under Xvfb. Screenshots go to out/window.
# Debian 12's Blender predates extensions, so Debian 13's is unpacked once into a folder (2 GB).
set -euo pipefail
cd "$(dirname "$0")/../.."
root=${XDG_CACHE_HOME:-$HOME/.cache}/qmodel/trixie
sudo=$([ "$(id -u)" = 0 ] || echo sudo)
install="apt-get -qq update && DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends"

if ! dpkg -s debootstrap xvfb xauth xdotool >/dev/null 2>&1; then
  echo "Installing system packages: debootstrap xvfb xauth xdotool"
  $sudo sh -c "$install debootstrap xvfb xauth xdotool" >/dev/null
fi
if [ ! -e "$root/ready" ]; then
  echo "Unpacking Debian 13's Blender into $root"
  mkdir -p "$(dirname "$root")"
  [ -x "$root/usr/bin/apt-get" ] || $sudo debootstrap --variant=minbase trixie "$root" >/dev/null
  $sudo chroot "$root" sh -c \
    "$install blender python3-numpy python3-requests libgl1-mesa-dri libglx-mesa0 libegl1" >/dev/null
  $sudo touch "$root/ready"
fi
$sudo xvfb-run -a -s "-screen 0 1280x900x24" .venv/bin/python tests/window/teach.py "$root" out/window
