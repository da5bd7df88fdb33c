package segment

import (
	"fmt"
	"strconv"
)

// The kinds of file that are named after an offset.
const (
	LogSuffix       = ".log"
	IndexSuffix     = ".index"
	TimeIndexSuffix = ".timeindex"
	TxnIndexSuffix  = ".txnindex"
	SnapshotSuffix  = ".snapshot"
)

// The stages of a file on its way in or out. They follow the kind, as in ".log.swap".
const (
	Cleaned = ".cleaned"
	Swap    = ".swap"
	Deleted = ".deleted"
)

const nameDigits = 20

// Name returns the name of the file with the given suffix for an offset.
func Name(offset int64, suffix string) string {
	return fmt.Sprintf("%0*d%s", nameDigits, offset, suffix)
}

// ParseName is the inverse of Name. The suffix is all that follows the digits.
func ParseName(name string) (offset int64, suffix string, ok bool) {
	if len(name) <= nameDigits || name[nameDigits] != '.' {
		return 0, "", false
	}
	n, err := strconv.ParseUint(name[:nameDigits], 10, 63)
	if err != nil {
		return 0, "", false
	}
	return int64(n), name[nameDigits:], true
}
