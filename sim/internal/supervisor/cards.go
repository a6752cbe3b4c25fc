//go:build linux && (amd64 || arm64)

package supervisor

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/gokfd/gokfd/sim/internal/machine"
)

// cards is the part of a tree that shows the PCI devices.
type cards struct {
	host      fs.FS             // the machine's, which has each card's directory once
	cardDirs  []string          // those directories, which replace the real ones
	cardFiles map[string]string // for each name of such a file in the tree, its name in host
	links     map[string]string // what readlink says of the directories that are links on Linux
}

// addCards shows each card's files wherever Linux does: under its PCI address,
// its card node and the render node of its first partition.
func (t *tree) addCards(gpus []machine.GPUInfo, host fs.FS) {
	t.cards = cards{host: host, cardFiles: map[string]string{}, links: map[string]string{}}
	for i, gpu := range gpus {
		dir := gpu.Card.Dir()
		if slices.Contains(t.cardDirs, dir) {
			continue
		}
		t.cardDirs = append(t.cardDirs, dir)
		card, render := fmt.Sprint("card", i), fmt.Sprint("renderD", gpu.RenderMinor)
		class := "sys/class/drm/" + card
		t.showCard(dir, dir, class+"/device", "sys/class/drm/"+render+"/device")
		for _, name := range []string{dir + "/drm/" + card + "/device", class + "/device/drm/" + card, class + "/device/drm/" + render} {
			t.files[name] = &fstest.MapFile{Mode: fs.ModeDir | 0o555}
		}

		// Programs such as rocm-smi learn a card's address from these.
		t.links[class] = "../../" + strings.TrimPrefix(dir, "sys/") + "/drm/" + card
		t.links[class+"/device"] = "../../../" + gpu.Card.Address
		t.links[dir+"/drm/"+card+"/device"] = "../../../" + gpu.Card.Address
	}
}

// showCard puts the files of the host's dir in each of places.
func (t *tree) showCard(dir string, places ...string) {
	_ = fs.WalkDir(t.host, dir, func(source string, entry fs.DirEntry, err error) error { // it is in memory
		if err != nil || entry.IsDir() {
			return err
		}
		for _, place := range places {
			name := place + strings.TrimPrefix(source, dir)
			t.files[name] = &fstest.MapFile{Mode: 0o444} // for its directory to list
			t.cardFiles[name] = source
		}
		return nil
	})
}
