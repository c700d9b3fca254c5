package own

import (
	"context"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/handlers/rest"
	"github.com/pulsub/pulsub/internal/admin/recovery"
	"github.com/pulsub/pulsub/internal/pulsar"
)

func (a *routes) addRecoveryRoutes(routes *gin.RouterGroup) {
	routes.GET("", a.Serve(a.surveyRecovery))
	routes.POST("", a.Serve(a.recoverTopic))
	routes.POST("/resources", a.Serve(a.takeBack))
	routes.POST("/accepted-losses", a.Serve(a.acceptLosses))
}

func (a *routes) surveyRecovery(r *rest.Request) error { return answerSurvey(r, a.Recovery.Survey) }

func (a *routes) takeBack(r *rest.Request) error { return answerSurvey(r, a.Recovery.TakeBack) }

func answerSurvey(r *rest.Request, survey func(context.Context, pulsar.Namespace) (recovery.Survey, error)) (err error) {
	var namespace pulsar.Namespace
	if name := r.Gin.Query("namespace"); name != "" {
		if namespace, err = pulsar.ParseNamespace(name); err != nil {
			return err
		}
	}
	return r.JSON(survey(r.Ctx, namespace))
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
