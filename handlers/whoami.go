package handlers

import "time"

type identity struct {
	Authentication bool     `json:"authentication"`
	Role           *string  `json:"role"`
	Superuser      bool     `json:"superuser"`
	Tenants        []string `json:"tenants"`
	ExpiresAt      string   `json:"expiresAt,omitempty"`
}

// whoami needs no token, so that a page can learn whether to ask for one.
func (a *API) whoami(r *request) error {
	caller := r.caller()
	shown := identity{Authentication: a.Auth.IsOn(), Superuser: caller.Superuser, Tenants: []string{}}
	if caller.IsNobody() {
		return r.json(shown, nil)
	}
	if caller.Role != "" {
		shown.Role = &caller.Role
	}
	if !caller.Expires.IsZero() {
		shown.ExpiresAt = caller.Expires.UTC().Format(time.RFC3339)
	}
	err := a.Catalog.Sync(r.ctx)
	shown.Tenants = orEmpty(a.Auth.Administered(caller))
	return r.json(shown, err)
}
