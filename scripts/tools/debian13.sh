# shellcheck shell=bash
# Makes a Debian 13 system with backports, and puts packages into it. Its apt
# reads none of this machine's settings, so it checks signatures and dates.

debian13=$tools/debian13

# in_debian13 COMMAND... runs a command there, as root.
in_debian13() {
	as_root env GOKFD_TOOLS="$tools" DEBIAN_FRONTEND=noninteractive "$scripts/in-debian13" "$@"
}

# debian_mirror prints where this machine's apt finds Debian's main archive.
debian_mirror() {
	apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Component: main' | sed -n 1p
}

make_debian13() {
	local mirror new=$scratch/new key=/usr/share/keyrings/debian-archive-keyring.gpg
	current "$debian13" trixie && return
	say "making a Debian 13 system"
	apt_update
	mirror=$(debian_mirror)
	[[ $mirror ]] || die "none of apt's sources is a mirror of Debian's main archive"
	printf '%s\n' {deb,deb-src}" [signed-by=$key] $mirror "{trixie,trixie-backports}" main" >"$scratch/sources.list"
	as_root unshare --mount --propagation private mmdebstrap --quiet --mode=root --variant=apt \
		--aptopt='APT::Install-Recommends "false"' --aptopt='APT::Sandbox::User "root"' --aptopt='Acquire::Languages "none"' \
		--dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' \
		trixie "$new" "deb [signed-by=$key] $mirror trixie main"
	as_root cp "$scratch/sources.list" "$new/etc/apt/sources.list"
	as_root mkdir -p "$new/var/lib/gokfd"
	echo trixie | as_root tee "$new/.stamp" >/dev/null
	as_root rm -rf --one-file-system "$debian13"
	as_root mv "$new" "$debian13"
}

debian13_updated=
debian13_update() {
	[[ $debian13_updated ]] && return
	as_root cp /etc/resolv.conf /etc/hosts "$debian13/etc/"
	in_debian13 apt-get update -qq || say "apt-get update failed in Debian 13; going on with the lists that it accepted"
	debian13_updated=yes
}

# debian13_install PACKAGE[/RELEASE]... installs packages and what they depend on.
debian13_install() {
	local name missing=()
	for name; do
		[[ $(dpkg-query --admindir "$debian13/var/lib/dpkg" -W -f '${db:Status-Status}' "${name%/*}" 2>/dev/null) == installed ]] || missing+=("$name")
	done
	((${#missing[@]})) || return 0
	say "installing in Debian 13: ${missing[*]}"
	debian13_update
	in_debian13 apt-get install -qq -y "${missing[@]}" >/dev/null 2>"$scratch/apt.log" || die "$(<"$scratch/apt.log")"
	in_debian13 apt-get clean
}

# debian13_once NAME SCRIPT [ARGUMENT...] runs a shell script there, in an empty
# directory, unless it has already succeeded with the same text and arguments.
debian13_once() {
	local stamp=$debian13/var/lib/gokfd/$1 recipe="${*:2}"
	[[ -f $stamp && $(<"$stamp") == "$recipe" ]] && return
	say "adding to Debian 13: $1"
	debian13_update
	in_debian13 bash -euo pipefail -c '
		work=/var/tmp/$0
		rm -rf "$work"
		mkdir "$work"
		cd "$work"
		'"$2"'
		rm -rf "$work"' "$1" "${@:3}" || return
	printf '%s' "$recipe" | as_root tee "$stamp" >/dev/null
}

# debian13_unpack PACKAGE[/RELEASE] [OPTION...] adds a package's files, without
# the gigabytes that it may depend on. The options are tar's.
debian13_unpack() {
	debian13_once "${1%/*}" 'apt-get download -qq "$1"
		dpkg-deb --fsys-tarfile ./*.deb | tar -x -C / --keep-directory-symlink --wildcards "${@:2}"' "$@"
}

# debian13_source SOURCE BINARY leaves in /usr/src/SOURCE the upstream source of
# a binary package, without Debian's patches. Debian may have a newer one too.
debian13_source() {
	debian13_once "$1-source" 'version=$(apt-cache show --no-all-versions "$2" | sed -n "s/^Version: //p")
		apt-get source -qq --download-only --tar-only "$1=${version%+b[0-9]*}" >/dev/null || [[ -f $(echo ./*.orig.tar.?z) ]]
		rm -rf "/usr/src/$1"
		mkdir "/usr/src/$1"
		tar -x -f ./*.orig.tar.?z -C "/usr/src/$1" --strip-components 1 --no-same-owner' "$@"
}

# debian13_linux SERIES FILE... leaves those files of the kernel's source in
# /usr/src/linux-MAJOR, and their series in the file "series" there. Backports
# drops old series, so without this one it takes the latest of the same major.
debian13_linux() {
	debian13_install xz-utils
	debian13_once "linux-${1%.*}-source" 'series=$1 major=${1%.*}
		shift
		offered=$(apt-cache pkgnames "linux-source-$major." | sed "s/^linux-source-//" | sort -V)
		[[ $offered ]] || { echo "install-tools: Debian 13 and its backports have no linux-source-$major.*; name a series that they have at the end of scripts/install-tools" >&2; exit 1; }
		grep -qxF "$series" <<<"$offered" || series=$(tail -n 1 <<<"$offered")
		apt-get download -qq "linux-source-$series"
		dpkg-deb -x ./*.deb .
		mkdir new
		tar -C new -xJf "usr/src/linux-source-$series.tar.xz" --occurrence --no-same-owner --strip-components 1 "${@/#/linux-source-$series/}"
		echo "$series" >new/series
		rm -rf "/usr/src/linux-$major"
		mv new "/usr/src/linux-$major"' "$@"
}
