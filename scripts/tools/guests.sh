# shellcheck shell=bash
# What kfdvm boots: Debian's kernels, which are unpacked from their packages and
# never installed, and a QEMU that has vfio-user.

# keep_guest SERIES STAMP takes vmlinuz and the modules from the packages that
# are in $scratch.
keep_guest() {
	local root=$scratch/root package
	mkdir "$root" "$scratch/new"
	for package in "$scratch"/*.deb; do
		dpkg-deb -x "$package" "$root"
		rm -f "$package"
	done
	cp "$(find "$root" -type f -name 'vmlinuz*' -size +1M)" "$scratch/new/vmlinuz"
	mv "$(find "$root" -type d -regex '.*/lib/modules/[^/]*')" "$scratch/new/modules"
	rm -rf "$root"
	replace "$tools/guests/$1" "$2"
}

# debian12_guest SERIES METAPACKAGE takes whichever build the metapackage names,
# since Debian drops the old ones.
debian12_guest() {
	local package
	current "$tools/guests/$1" "$2" && return
	apt_update
	package=$(apt-cache depends "$2" | awk '$1 == "Depends:" && $2 ~ /^linux-image-/ { print $2 }')
	[[ $package == linux-image-$1.* ]] || die "$2 names '$package', which is no $1 kernel; this script needs Debian 12"
	say "unpacking $package"
	(cd "$scratch" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package")
	keep_guest "$1" "$2"
}

# backports_guest SERIES takes the latest build in Debian 13's backports.
backports_guest() {
	local release downloads=/var/tmp/guest
	current "$tools/guests/$1" backports && return
	debian13_update
	release=$(in_debian13 apt-cache pkgnames "linux-modules-$1." | sed -n 's/^linux-modules-\(.*+deb13-amd64\)$/\1/p' | sort -V | tail -n 1)
	[[ $release ]] || { say "Debian 13's backports no longer have Linux $1, so the tests that boot it will fail"; return; }
	say "unpacking Linux $release"
	in_debian13 sh -ec 'rm -rf "$0"; mkdir "$0"; cd "$0"; apt-get download -qq "$@"' \
		"$downloads" linux-{base,binary-unsigned,modules}-"$release"
	cp "$debian13$downloads"/*.deb "$scratch"
	in_debian13 rm -rf "$downloads"
	keep_guest "$1" backports
}

# install_qemu leaves a script that runs Debian 13's QEMU with that system's
# libraries, but on this machine's files.
install_qemu() {
	debian13_install {qemu-system-{x86,common,data},seabios}/trixie-backports
	cat >"$scratch/qemu" <<-'END'
		#!/bin/sh
		usr=$(dirname "$0")/../debian13/usr
		lib=$usr/lib/x86_64-linux-gnu
		export QEMU_MODULE_DIR="$lib/qemu"
		exec "$lib/ld-linux-x86-64.so.2" --inhibit-cache --library-path "$lib" \
			"$usr/bin/qemu-system-x86_64" -L "$usr/share/qemu" -L "$usr/share/seabios" "$@"
	END
	chmod +x "$scratch/qemu"
	mkdir -p "$tools/guests"
	mv "$scratch/qemu" "$tools/guests/qemu"
}
