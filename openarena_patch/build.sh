#!/bin/sh
# Fetch Debian's OpenArena source, patch it, and build the client game module.
# Run it in an empty folder: the module is left in mod/. It needs packages.txt, but not root.
# SPDX-License-Identifier: GPL-2.0-or-later
set -eu
here=$(dirname "$(realpath "$0")")

# A private apt state, so that the system needs no deb-src line and none of its hooks run.
mkdir -p apt/lists/partial apt/parts mod
cat > apt/conf <<END
Dir::Etc::SourceList "$PWD/apt/sources.list";
Dir::Etc::SourceParts "$PWD/apt/parts";
Dir::State::Lists "$PWD/apt/lists";
Dir::Cache "$PWD/apt";
#clear APT::Update;
END
# The source comes from the mirror that serves the game: "name | version | URI suite/component ...".
apt-cache madison openarena |
	sed -nE 's,.*\| (\S+) (\S+)/(\S+) \S+ Packages$,deb-src \1 \2 \3,p' | head -n 1 > apt/sources.list
if [ ! -s apt/sources.list ]; then
	echo "apt knows no package openarena: run 'sudo apt-get update'." >&2
	exit 1
fi
apt-get -q -c apt/conf --error-on=any update
apt-get -q -c apt/conf source openarena

cd openarena-*/
patch --quiet -p1 --fuzz=0 < "$here/statelog.patch"
cp "$here/cg_statelog.c" code/cgame/

# The engine looks for the module under its own name for this processor.
module=$(basename /usr/lib/openarena/baseoa/cgame*.so)
arch=${module#cgame}
# The new object is named here because the Makefile's CRLF line ends make it awkward to patch.
make -j "$(nproc)" release BR=build ARCH="${arch%.so}" TARGETS="build/baseq3/$module" \
	BUILD_CLIENT=0 BUILD_SERVER=0 BUILD_GAME_SO=1 USE_LOCAL_HEADERS=0 SDL_CFLAGS= \
	CROSS_COMPILING=1 CFLAGS=-fsigned-char \
	Q3CGOBJ='$(Q3CGOBJ_) $(B)/baseq3/cgame/cg_syscalls.o $(B)/baseq3/cgame/cg_statelog.o'
cp "build/baseq3/$module" ../mod/
