package exchange

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
)

// maxSender is longer than any name that we give a state.
const maxSender = 128

// errorReply is the body of a reply that is not a success.
type errorReply struct {
	Error string  `json:"error"`
	Code  refusal `json:"code,omitempty"`
}

// Handler offers a store to a [Remote], at /files and below. Its caller must check the token.
func Handler(store Store) http.Handler {
	folder := func(r *http.Request) FolderName { return FolderName(r.PathValue("folder")) }
	mux := http.NewServeMux()
	mux.HandleFunc("GET /files", func(w http.ResponseWriter, r *http.Request) {
		path, err := store.Check(r.Context())
		reply(w, Info{Path: path}, err)
	})
	mux.HandleFunc("PUT /files/{folder}/copy", withIncoming(func(r *http.Request, file Incoming) (Info, error) {
		return store.Reserve(r.Context(), folder(r), file)
	}))
	mux.HandleFunc("GET /files/{folder}/info", func(w http.ResponseWriter, r *http.Request) {
		info, err := store.Stat(r.Context(), folder(r), r.URL.Query().Get("path"))
		reply(w, info, err)
	})
	mux.HandleFunc("PUT /files/{folder}/file", withIncoming(func(r *http.Request, file Incoming) (Info, error) {
		info, err := store.Put(r.Context(), folder(r), file, r.Body)
		// A client that is cut off while it sends would see a broken connection, and not the reason.
		_, _ = io.Copy(io.Discard, io.LimitReader(r.Body, MaxSize))
		return info, err
	}))
	mux.HandleFunc("GET /files/{folder}/file", func(w http.ResponseWriter, r *http.Request) {
		file, err := store.Open(r.Context(), folder(r), r.URL.Query().Get("path"))
		if err != nil {
			reply(w, Info{}, err)
			return
		}
		defer file.Close()
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Length", strconv.FormatInt(file.Size, 10))
		_, _ = CopyTo(w, file.Reader()) // the client notices a body that is short
	})
	return mux
}

// withIncoming reads the query that [Incoming.query] writes.
func withIncoming(handle func(*http.Request, Incoming) (Info, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		size, err := strconv.ParseInt(query.Get("size"), 10, 64)
		file := Incoming{Dir: query.Get("dir"), Name: query.Get("name"), Size: size, Sender: query.Get("sender"), Keep: query["keep"]}
		if err != nil || len(file.Sender) > maxSender {
			reply(w, Info{}, errors.New("size must be a number of bytes, and sender a short name"))
			return
		}
		for _, busy := range query["busy"] {
			file.Busy = append(file.Busy, FolderName(busy))
		}
		info, err := handle(r, file)
		reply(w, info, err)
	}
}

func reply(w http.ResponseWriter, info Info, err error) {
	w.Header().Set("Content-Type", "application/json")
	if err == nil {
		_ = json.NewEncoder(w).Encode(info)
		return
	}
	code, _ := errors.AsType[refusal](err)
	w.WriteHeader(code.status())
	_ = json.NewEncoder(w).Encode(errorReply{err.Error(), code})
}

func (r refusal) status() int {
	switch r {
	case errOutside, errForeign, errLink, errHardLink, errSensitive, errIrregular, errUnreadable:
		return http.StatusForbidden
	case errMissing:
		return http.StatusNotFound
	case ErrTooLarge:
		return http.StatusRequestEntityTooLarge
	case errNoRoot, errUnwritable, errDiskFull, errFull:
		return http.StatusInsufficientStorage
	default:
		return http.StatusBadRequest
	}
}
