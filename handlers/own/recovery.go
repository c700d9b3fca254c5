package own

import (
	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/handlers/rest"
	"github.com/pulsub/pulsub/internal/admin/recovery"
	"github.com/pulsub/pulsub/internal/pulsar"
)

func (a *routes) addRecoveryRoutes(routes *gin.RouterGroup) {
	routes.GET("", a.Serve(rest.With(parseSurveyed, rest.Shows(a.Recovery.Survey))))
	routes.POST("", a.Serve(a.recoverTopic))
	routes.POST("/resources", a.Serve(rest.With(parseSurveyed, rest.Shows(a.Recovery.TakeBack))))
	routes.POST("/accepted-losses", a.Serve(a.acceptLosses))
}

// parseSurveyed gives the zero value for all namespaces.
func parseSurveyed(r *rest.Request) (pulsar.Namespace, error) {
	if name := r.Gin.Query("namespace"); name != "" {
		return pulsar.ParseNamespace(name)
	}
	return pulsar.Namespace{}, nil
}

func (a *routes) acceptLosses(r *rest.Request) error {
	var subjects []string
	if err := r.DecodeStrictly(&subjects); err != nil {
		return err
	}
	return r.Done(a.Recovery.Accept(r.Ctx, subjects))
}

func (a *routes) recoverTopic(r *rest.Request) error {
	var body recovery.Request
	if err := r.DecodeStrictly(&body); err != nil {
		return err
	}
	if body.Topic == "" {
		return pulsar.Refuse(pulsar.Invalid, `The body needs a topic, such as {"topic":"persistent://public/default/orders"}`)
	}
	dryRun, err := r.Flag("dryRun", false)
	if err != nil {
		return err
	}
	body.DryRun = body.DryRun || dryRun
	return r.JSON(a.Recovery.Recover(r.Ctx, body))
}
