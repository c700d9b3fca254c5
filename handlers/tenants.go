package handlers

import (
	"context"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

type tenantInfo struct {
	AdminRoles      []string `json:"adminRoles"`
	AllowedClusters []string `json:"allowedClusters"`
}

func (a *API) listTenants(r *request) error { return r.names(a.Directory.Tenants(r.ctx)) }

func (a *API) getTenant(r *request) error {
	tenant, err := a.Directory.Tenant(r.ctx, r.param("tenant"))
	if err != nil {
		return err
	}
	return r.json(tenantInfo{AdminRoles: orEmpty(tenant.AdminRoles), AllowedClusters: tenant.AllowedClusters}, nil)
}

func (a *API) putTenant(put func(context.Context, store.Tenant) error) func(*request) error {
	return func(r *request) error {
		var info tenantInfo
		present, err := r.decode(&info)
		if err != nil {
			return err
		}
		if !present {
			return pulsar.ErrTenantInfoNull
		}
		err = put(r.ctx, store.Tenant{Name: r.param("tenant"), AdminRoles: info.AdminRoles, AllowedClusters: info.AllowedClusters})
		if len(info.AdminRoles) > 0 {
			return r.doneWith(a.unenforced("adminRoles are"), err)
		}
		return r.done(err)
	}
}

func (a *API) deleteTenant(r *request) error {
	switch force, err := a.forced(r, pulsar.ErrTenantForcedDelete); {
	case err != nil:
		return err
	case force:
		return r.done(a.Namespaces.ForceDeleteTenant(r.ctx, r.param("tenant")))
	}
	return r.done(a.Directory.DeleteTenant(r.ctx, r.param("tenant")))
}
