package spec

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/pulsub/pulsub/internal/pulsar"
)

var (
	googleID = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9_.~+%]{2,254}$`)
	// projectID is wider than Google's rule: emulators take short names, and old projects have a domain.
	projectID = regexp.MustCompile(`^[A-Za-z0-9][-A-Za-z0-9_.:]{0,127}$`)
)

func checkTopic(name string) error {
	if IsPulsar(name) {
		if _, err := pulsar.ParseTopic(name); err != nil {
			return fmt.Errorf("%.100q is refused: %w", name, err)
		}
		return nil
	}
	if err := checkGoogleName("topics", name); err != nil {
		return fmt.Errorf("%w. A Pulsar topic is persistent://tenant/namespace/topic", err)
	}
	return nil
}

// checkSubscription follows the rules of the system that the topic lives in.
func checkSubscription(topic, name string) error {
	if !IsPulsar(topic) {
		return checkGoogleName("subscriptions", name)
	}
	if err := pulsar.CheckSubscriptionName(name); err != nil {
		return fmt.Errorf("%.100q is refused: %w", name, err)
	}
	return nil
}

func checkGoogleName(collection, name string) error {
	id := name
	if parts := strings.Split(name, "/"); len(parts) == 4 && parts[0] == "projects" && projectID.MatchString(parts[1]) && parts[2] == collection {
		id = parts[3]
	}
	if !googleID.MatchString(id) || strings.HasPrefix(id, "goog") {
		return fmt.Errorf("%.100q is not a name that Google takes: an ID or projects/PROJECT/%s/ID, where the ID has 3 to 255 "+
			"letters, digits or -_.~+%%, and starts with a letter but not with goog", name, collection)
	}
	return nil
}

func checkProject(id string) error {
	if !projectID.MatchString(id) {
		return fmt.Errorf("%.100q is not a Google project id", id)
	}
	return nil
}

// checkWebhook does not repeat a URL, which may hold a secret.
func checkWebhook(name string) error {
	if strings.Contains(name, "://") {
		return errors.New("must be a name from the webhooks in the server's configuration, not an address")
	}
	return nil
}
