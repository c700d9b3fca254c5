package lite

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pulsub/pulsub/internal/app/embedded/google/host"
	"github.com/pulsub/pulsub/internal/app/embedded/google/storage"
)

// catalog finds the committed resources of one collection by path.
type catalog[T any] struct {
	db         *storage.Conn
	collection string

	mu     sync.RWMutex
	byName map[string]T
}

func newCatalog[T any](db *storage.Conn, collection string) *catalog[T] {
	return &catalog[T]{db: db, collection: collection, byName: map[string]T{}}
}

// get takes a path as a client wrote it.
func (c *catalog[T]) get(name string) (found T, err error) {
	parsed, err := parseName(name, c.collection)
	if err = cmp.Or(err, c.db.Err()); err != nil {
		return found, err
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	found, ok := c.byName[parsed.String()]
	if !ok {
		return found, host.NotFound(name)
	}
	return found, nil
}

// freeName returns the path that a new resource would have.
func (c *catalog[T]) freeName(parent, id string) (name, error) {
	if _, err := parseLocation(parent); err != nil {
		return name{}, err
	}
	if err := checkID(id); err != nil {
		return name{}, err
	}
	written := parent + "/" + c.collection + "/" + id
	switch _, err := c.get(written); status.Code(err) {
	case codes.NotFound:
		return parseName(written, c.collection)
	case codes.OK:
		return name{}, status.Errorf(codes.AlreadyExists, "resource already exists: %s", written)
	default:
		return name{}, err
	}
}

func (c *catalog[T]) put(name string, resource T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byName[name] = resource
}

func (c *catalog[T]) remove(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.byName, name)
}

func (c *catalog[T]) names() []string {
	return slices.Sorted(maps.Keys(c.matching(func(string, T) bool { return true })))
}

func (c *catalog[T]) matching(keep func(name string, resource T) bool) map[string]T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	found := map[string]T{}
	for name, resource := range c.byName {
		if keep(name, resource) {
			found[name] = resource
		}
	}
	return found
}

// list returns a page of a location's resources, and the next page's token.
func (c *catalog[T]) list(parent string, req host.Paged) (page []T, token string, err error) {
	at, err := parseLocation(parent)
	if err = cmp.Or(err, c.db.Err()); err != nil {
		return nil, "", err
	}
	prefix := at.String() + "/"
	found := c.matching(func(name string, _ T) bool { return strings.HasPrefix(name, prefix) })
	names, token, err := pageOf(found, req)
	for _, name := range names {
		page = append(page, found[name])
	}
	return page, token, err
}

// pageOf returns a page of the keys, in order. A token holds the last key of the page before.
func pageOf[T any](all map[string]T, req host.Paged) (keys []string, token string, err error) {
	size, err := host.PageSize(req)
	if err != nil {
		return nil, "", err
	}
	after, err := base64.RawURLEncoding.DecodeString(req.GetPageToken())
	if err != nil {
		return nil, "", host.ErrPageToken
	}
	keys = slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(key string) bool { return key <= string(after) })
	if len(keys) <= size {
		return keys, "", nil
	}
	return keys[:size], base64.RawURLEncoding.EncodeToString([]byte(keys[size-1])), nil
}
