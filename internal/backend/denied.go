package backend

import "errors"

// ErrDenied marks those errors under ErrRefused that come from a missing permission.
var ErrDenied = errors.New("permission denied")
