// Package undumpable keeps other processes of the same user from reading this one's memory, as far
// as the system allows. Importing it is enough. It imports almost nothing, so that it takes effect
// before the other packages are initialised.
package undumpable

// IOCounters returns the text of Linux's /proc/self/io, which an undumpable process cannot open.
var IOCounters = func() string { return "" }
