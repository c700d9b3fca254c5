package admin

import (
	"context"

	"github.com/pulsub/pulsub/handlers/rest"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

type tenantInfo struct {
	AdminRoles      []string `json:"adminRoles"`
	AllowedClusters []string `json:"allowedClusters"`
}

func (a *routes) listTenants(r *rest.Request) error { return r.Names(a.Directory.Tenants(r.Ctx)) }

func (a *routes) getTenant(r *rest.Request) error {
	tenant, err := a.Directory.Tenant(r.Ctx, r.Param("tenant"))
	if err != nil {
		return err
	}
	return r.JSON(tenantInfo{AdminRoles: rest.OrEmpty(tenant.AdminRoles), AllowedClusters: tenant.AllowedClusters}, nil)
}

func (a *routes) putTenant(put func(context.Context, store.Tenant) error) func(*rest.Request) error {
	return func(r *rest.Request) error {
		var info tenantInfo
		present, err := r.Decode(&info)
		if err != nil {
			return err
		}
		if !present {
			return pulsar.ErrTenantInfoNull
		}
		err = put(r.Ctx, store.Tenant{Name: r.Param("tenant"), AdminRoles: info.AdminRoles, AllowedClusters: info.AllowedClusters})
		if len(info.AdminRoles) > 0 {
			return doneWith(r, a.unenforced("adminRoles are"), err)
		}
		return r.Done(err)
	}
}

func (a *routes) deleteTenant(r *rest.Request) error {
	switch force, err := a.forced(r, pulsar.ErrTenantForcedDelete); {
	case err != nil:
		return err
	case force:
		return r.Done(a.Namespaces.ForceDeleteTenant(r.Ctx, r.Param("tenant")))
	}
	return r.Done(a.Directory.DeleteTenant(r.Ctx, r.Param("tenant")))
}
