package service

import "syscall"

func useDefaultUmask() { syscall.Umask(0o022) }
