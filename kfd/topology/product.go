package topology

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
)

// ProductName returns the name under which the node is sold, such as "AMD
// Radeon RX 6400", as one line of plain text. src is where the node came from.
//
// KFD knows no such name. A GPU's comes from libdrm's amdgpu.ids, as in ROCr.
// Failing that, it comes from the board's EEPROM, a short list of product lines, or
// pci.ids. The last resort is the target's name. A CPU's comes from /proc/cpuinfo,
// or is "CPU".
func (n *Node) ProductName(src Source) string {
	host := src.Host()
	if !n.IsGPU() {
		if name := cpuModel(host); name != "" {
			return name
		}
		return "CPU"
	}
	device := n.Properties.Uint("device_id")
	for _, lookUp := range []func() string{
		func() string { return libdrmName(host, device, readName(host, n.deviceFile("revision"))) },
		func() string { return readName(host, n.deviceFile("product_name")) },
		func() string { return productLine(device) },
		func() string { return pciName(host, device) },
	} {
		if name := lookUp(); name != "" {
			return name
		}
	}
	return n.Target.String()
}

// deviceFile returns the path of an attribute of the GPU's PCI device.
func (n *Node) deviceFile(name string) string {
	return "sys/class/drm/renderD" + strconv.Itoa(n.RenderMinor) + "/device/" + name
}

// libdrmName searches lines such as "743F,\tC7,\tAMD Radeon RX 6400".
func libdrmName(host fs.FS, device uint64, revision string) string {
	rev, err := strconv.ParseUint(revision, 0, 8)
	if err != nil {
		return ""
	}
	key := fmt.Sprintf("\n%04X,\t%02X,\t", device, rev)
	for _, prefix := range []string{"opt/amdgpu", "usr", "usr/local"} {
		data, _ := fs.ReadFile(host, prefix+"/share/libdrm/amdgpu.ids") // most are not there
		if name := restOfLine(data, key); name != "" {
			return name
		}
	}
	return ""
}

// pciName searches AMD's section of the PCI id database.
func pciName(host fs.FS, device uint64) string {
	if host == nil {
		return ""
	}
	for _, dir := range []string{"usr/share/misc", "usr/share/hwdata", "usr/local/share/pciids"} {
		data, _ := fs.ReadFile(host, dir+"/pci.ids") // most are not there
		_, section, _ := bytes.Cut(data, []byte("\n1002  "))
		section, _, _ = bytes.Cut(section, []byte("\n1003  "))
		if name := restOfLine(section, fmt.Sprintf("\n\t%04x  ", device)); name != "" {
			return name
		}
	}
	return ""
}

// cpuModel reads only the first entry: the kernel makes each on demand, slowly.
func cpuModel(host fs.FS) string {
	if host == nil {
		return ""
	}
	f, err := host.Open("proc/cpuinfo")
	if err != nil {
		return ""
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, 512)) // what was read may still hold it
	return strings.TrimLeft(restOfLine(head, "model name"), ": ")
}

func restOfLine(data []byte, key string) string {
	_, rest, _ := bytes.Cut(data, []byte(key))
	rest, _, _ = bytes.Cut(rest, []byte("\n"))
	return cleanName(string(rest))
}

// productLine serves machines with no database, as containers often are. Most
// ids cover several products, which only the PCI revision tells apart.
func productLine(device uint64) string {
	switch device {
	case 0x687f:
		return "AMD Radeon RX Vega"
	case 0x66a1:
		return "AMD Instinct MI50/MI60 or Radeon Pro VII"
	case 0x66af:
		return "AMD Radeon VII"
	case 0x738c:
		return "AMD Instinct MI100"
	case 0x7408, 0x740c:
		return "AMD Instinct MI250 series"
	case 0x740f:
		return "AMD Instinct MI210"
	case 0x74a0:
		return "AMD Instinct MI300A"
	case 0x74a1:
		return "AMD Instinct MI300X"
	case 0x74a2:
		return "AMD Instinct MI308X"
	case 0x74a5:
		return "AMD Instinct MI325X"
	case 0x75a0:
		return "AMD Instinct MI350X"
	case 0x75a3:
		return "AMD Instinct MI355X"
	case 0x731f:
		return "AMD Radeon RX 5600/5700 series"
	case 0x7340:
		return "AMD Radeon RX 5300/5500 series"
	case 0x73bf:
		return "AMD Radeon RX 6800/6900 series"
	case 0x73df:
		return "AMD Radeon RX 6700 series"
	case 0x73ef, 0x73ff:
		return "AMD Radeon RX 6600 series"
	case 0x743f:
		return "AMD Radeon RX 6400/6500 series"
	case 0x744c:
		return "AMD Radeon RX 7900 series"
	case 0x747e:
		return "AMD Radeon RX 7700/7800 series"
	case 0x7480:
		return "AMD Radeon 7600 series"
	case 0x7550:
		return "AMD Radeon RX 9070 series"
	case 0x7590:
		return "AMD Radeon RX 9060 series"
	case 0x15d8, 0x15dd:
		return "AMD Radeon Vega Graphics"
	case 0x15bf:
		return "AMD Radeon 700M series"
	case 0x150e:
		return "AMD Radeon 880M/890M"
	case 0x1586:
		return "AMD Radeon 8000S series"
	}
	return ""
}
