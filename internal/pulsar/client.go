package pulsar

// Client is who publishes or consumes, as statistics show it.
type Client struct {
	Name    string
	Address string
	Version string
}
