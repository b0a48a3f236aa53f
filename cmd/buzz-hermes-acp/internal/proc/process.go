// Package proc reads what Linux's /proc says about other processes and their sockets. On other
// systems, and for whatever this user may not see, it finds nothing.
package proc

import (
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Process is a process id.
type Process int

// All returns the processes that can be seen.
func All() []Process {
	entries, _ := os.ReadDir("/proc")
	var all []Process
	for _, entry := range entries {
		if id, err := strconv.Atoi(entry.Name()); err == nil {
			all = append(all, Process(id))
		}
	}
	return all
}

// Ancestors returns this process's parent, that one's parent, and so on.
func Ancestors() []Process {
	var chain []Process
	for p := Process(os.Getppid()); p > 0; p = p.Parent() {
		chain = append(chain, p)
	}
	return chain
}

// Parent returns the process that started p, or has adopted it. It is 0 if p has ended.
func (p Process) Parent() Process {
	if parent := p.status("PPid"); len(parent) > 0 {
		return Process(parent[0])
	}
	return 0
}

// Start returns what tells the process from every other that has had or will have its id: the boot,
// and the time since then at which it began. It is "" once the process has ended.
func (p Process) Start() string {
	const state, startTime = 0, 19 // counted from the end of the name, which may hold anything
	stat := p.read("stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= startTime || fields[state] == "Z" {
		return ""
	}
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(boot)) + "/" + fields[startTime]
}

// Path returns the path of one of the process's entries in /proc.
func (p Process) Path(elements ...string) string {
	return filepath.Join("/proc", strconv.Itoa(int(p)), filepath.Join(elements...))
}

func (p Process) read(name string) string {
	data, _ := os.ReadFile(p.Path(name))
	return string(data)
}

// status returns the numbers on one line of the process's status.
func (p Process) status(name string) []int {
	_, rest, _ := strings.Cut(p.read("status"), "\n"+name+":")
	line, _, _ := strings.Cut(rest, "\n")
	var numbers []int
	for field := range strings.FieldsSeq(line) {
		n, _ := strconv.Atoi(field)
		numbers = append(numbers, n)
	}
	return numbers
}

// UID returns the process's effective user, or -1 if it has ended.
func (p Process) UID() int {
	if ids := p.status("Uid"); len(ids) > 1 {
		return ids[1]
	}
	return -1
}

// Groups returns the process's primary and supplementary groups.
func (p Process) Groups() []int { return append(p.status("Gid"), p.status("Groups")...) }

// Name returns the first 15 bytes of the program's name.
func (p Process) Name() string { return strings.TrimSpace(p.read("comm")) }

// Args returns the command line.
func (p Process) Args() []string {
	return strings.Split(strings.TrimRight(p.read("cmdline"), "\x00"), "\x00")
}

// Environ returns the environment that the process was started with, as NAME=value.
func (p Process) Environ() []string {
	return strings.FieldsFunc(p.read("environ"), func(r rune) bool { return r == 0 })
}

// File is an open file of a process, as the path of its link in /proc.
type File string

// Files returns the process's open files.
func (p Process) Files() iter.Seq[File] {
	return func(yield func(File) bool) {
		entries, _ := os.ReadDir(p.Path("fd"))
		for _, entry := range entries {
			if !yield(File(p.Path("fd", entry.Name()))) {
				return
			}
		}
	}
}

// ShowsFiles reports whether this user may see the process's open files.
func (p Process) ShowsFiles() bool {
	_, err := os.Readlink(p.Path("exe")) // it has the same protection
	return err == nil
}

// Target returns the file's path, or a name such as "pipe:[42]". It is "" once the file is closed.
func (f File) Target() string {
	target, _ := os.Readlink(string(f))
	return target
}

// Writable reports whether the file is open for writing.
func (f File) Writable() bool {
	const ownerWrite fs.FileMode = 0o200
	info, err := os.Lstat(string(f))
	return err == nil && info.Mode()&ownerWrite != 0
}

// Holders returns each process that has target open, with the file through which it has.
func Holders(target string) iter.Seq2[Process, File] {
	return func(yield func(Process, File) bool) {
		for _, p := range All() {
			for file := range p.Files() {
				if file.Target() == target && !yield(p, file) {
					return
				}
			}
		}
	}
}
