// Package emulatortest runs Google's Pub/Sub emulator for a test. It needs Java and the emulator's jar.
package emulatortest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	host         = "127.0.0.1"
	startTimeout = 2 * time.Minute
	installHint  = "install the Cloud SDK's pubsub-emulator component, or set PUBSUB_EMULATOR_JAR"
)

// Start runs an empty emulator on loopback until the test ends, and gives its address.
// The jar is PUBSUB_EMULATOR_JAR, or the one in the Cloud SDK whose gcloud is on PATH.
// Without one the test fails.
func Start(t testing.TB) (hostPort string) {
	t.Helper()
	jar, err := findJar()
	require.NoError(t, err, installHint)
	port := freePort(t)
	output, err := os.CreateTemp(t.TempDir(), "emulator-*.log")
	require.NoError(t, err)

	emulator := exec.Command("java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-jar", jar, "--host="+host, "--port="+port) //nolint:gosec // The developer names the jar.
	emulator.Stdout, emulator.Stderr = output, output
	require.NoError(t, errors.Join(emulator.Start(), output.Close()), "the emulator needs Java on PATH")
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = emulator.Wait() // It never ends by itself with success.
	}()
	t.Cleanup(func() {
		_ = emulator.Process.Kill() // It may have exited already.
		<-exited
	})

	hostPort = net.JoinHostPort(host, port)
	if err := awaitListening(hostPort, exited); err != nil {
		printed, _ := os.ReadFile(output.Name())
		t.Fatalf("%v:\n%s", err, printed)
	}
	return hostPort
}

func findJar() (string, error) {
	if jar := os.Getenv("PUBSUB_EMULATOR_JAR"); jar != "" {
		_, err := os.Stat(jar)
		return jar, err
	}
	// gcloud is only located. Running it would read the user's credentials and may use the network.
	gcloud, err := exec.LookPath("gcloud")
	if err == nil {
		gcloud, err = filepath.EvalSymlinks(gcloud)
	}
	if err != nil {
		return "", err
	}
	pattern := filepath.Join(filepath.Dir(gcloud), "..", "platform", "pubsub-emulator", "lib", "cloud-pubsub-emulator*.jar")
	jars, err := filepath.Glob(pattern)
	if err != nil || len(jars) == 0 {
		return "", fmt.Errorf("no file matches %s", pattern)
	}
	return jars[len(jars)-1], nil
}

func freePort(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	require.NoError(t, err)
	_, port, err := net.SplitHostPort(listener.Addr().String())
	require.NoError(t, errors.Join(err, listener.Close()))
	return port
}

func awaitListening(hostPort string, exited <-chan struct{}) error {
	deadline := time.After(startTimeout)
	for {
		if connection, err := net.DialTimeout("tcp", hostPort, time.Second); err == nil {
			return connection.Close()
		}
		select {
		case <-exited:
			return errors.New("the emulator exited while starting")
		case <-deadline:
			return fmt.Errorf("the emulator did not listen within %v", startTimeout)
		case <-time.After(50 * time.Millisecond):
		}
	}
}
