package sops

import "errors"

// ErrNoKey says that a file cannot be decrypted here, for want of a key or of the program. The file may well be intact.
var ErrNoKey = errors.New("cannot be decrypted")
