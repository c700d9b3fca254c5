package pulsar

import "fmt"

// Client is who publishes or consumes, as statistics show it.
type Client struct {
	Name    string
	Address string
	Version string
	// Tenant is set for a hosted worker, whose name is unique only there.
	Tenant string
	// Named tells that a producer's caller gave the name. Any other name is a default, which strangers share.
	Named bool
}

// Series is the name under which a tenant's topic keeps the client's sequence ids. A worker of that tenant has its bare name,
// as in series that are stored already. A client that is not Named has none, and its messages say so: one that is read back
// from Google must not count for a producer who gave that name.
func (c Client) Series(tenant string) string {
	switch {
	case !c.Named:
		return fmt.Sprintf("unnamed:%.200s", c.Name)
	case c.Tenant == "" || c.Tenant == tenant:
		return c.Name
	}
	return c.Tenant + "/" + c.Name
}
