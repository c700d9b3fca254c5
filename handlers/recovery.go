package handlers

import (
	"context"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/internal/admin/recovery"
	"github.com/pulsub/pulsub/internal/pulsar"
)

func (a *API) addRecoveryRoutes(routes *gin.RouterGroup) {
	routes.GET("", a.serve(a.surveyRecovery))
	routes.POST("", a.serve(a.recoverTopic))
	routes.POST("/resources", a.serve(a.takeBack))
	routes.POST("/accepted-losses", a.serve(a.acceptLosses))
}

func (a *API) surveyRecovery(r *request) error { return answerSurvey(r, a.Recovery.Survey) }

func (a *API) takeBack(r *request) error { return answerSurvey(r, a.Recovery.TakeBack) }

func answerSurvey(r *request, survey func(context.Context, pulsar.Namespace) (recovery.Survey, error)) (err error) {
	var namespace pulsar.Namespace
	if name := r.gin.Query("namespace"); name != "" {
		if namespace, err = pulsar.ParseNamespace(name); err != nil {
			return err
		}
	}
	return r.json(survey(r.ctx, namespace))
}

func (a *API) acceptLosses(r *request) error {
	var subjects []string
	if err := r.decodeStrictly(&subjects); err != nil {
		return err
	}
	return r.done(a.Recovery.Accept(r.ctx, subjects))
}

func (a *API) recoverTopic(r *request) error {
	var body recovery.Request
	if err := r.decodeStrictly(&body); err != nil {
		return err
	}
	if body.Topic == "" {
		return pulsar.Refuse(pulsar.Invalid, `The body needs a topic, such as {"topic":"persistent://public/default/orders"}`)
	}
	dryRun, err := r.flag("dryRun", false)
	if err != nil {
		return err
	}
	body.DryRun = body.DryRun || dryRun
	return r.json(a.Recovery.Recover(r.ctx, body))
}
