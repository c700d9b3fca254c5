package handlers

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRuleTableLeavesNoRouteOut(t *testing.T) {
	t.Parallel()
	api := New(Config{})
	t.Cleanup(func() { assert.NoError(t, api.Close(context.Background())) })
	assert.NotEmpty(t, api.router.Routes())
	for _, served := range api.router.Routes() {
		_, found := api.rules[route{served.Method, served.Path}]
		assert.True(t, found, "add %s %s to rule_table.go", served.Method, served.Path)
	}
}
