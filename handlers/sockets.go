package handlers

import "context"

// sockets is the state of the open WebSockets. Its zero value is ready.
type sockets struct{}

func (a *API) addSocketRoutes() {}

// closeSockets runs after Owner.Drain and the HTTP server's shutdown, and before the owner closes.
func (a *API) closeSockets(context.Context) {}
