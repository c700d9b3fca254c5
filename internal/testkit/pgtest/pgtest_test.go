package pgtest_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func TestParallelTestsGetEmptyDatabases(t *testing.T) {
	for i := range 4 {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			t.Parallel()
			conn, err := pgx.Connect(t.Context(), pgtest.URL(t))
			require.NoError(t, err)
			_, err = conn.Exec(t.Context(), "CREATE TABLE same_name (id int)")
			require.NoError(t, err)
			require.NoError(t, conn.Close(t.Context()))
		})
	}
}

func TestDatabaseIsDroppedDespiteOpenConnections(t *testing.T) {
	var url string
	var conn *pgx.Conn
	t.Run("leaves a connection open", func(t *testing.T) {
		var err error
		url = pgtest.URL(t)
		conn, err = pgx.Connect(context.Background(), url)
		require.NoError(t, err)
	})

	require.Error(t, conn.Ping(t.Context()))
	_, err := pgx.Connect(t.Context(), url)
	require.ErrorContains(t, err, "does not exist")
}

func TestCopiesOfATemplateAreApart(t *testing.T) {
	fills := 0
	template := pgtest.NewTemplate(func(_ context.Context, url string) error {
		fills++
		pgtest.Exec(t, url, "CREATE TABLE notes (id int PRIMARY KEY)")
		return nil
	})
	for range 2 {
		pgtest.Exec(t, template.Copy(t), "INSERT INTO notes VALUES (1)")
	}
	require.Equal(t, 1, fills)
}

// packageVariable makes the test binary stand for one package of another run. It prints its database's URL, and ends as told.
const packageVariable = "PGTEST_TEST_PACKAGE"

func TestThePackagesOfARunShareAServerThatEndsWithIt(t *testing.T) {
	if ending := os.Getenv(packageVariable); ending != "" {
		fmt.Println(pgtest.URL(t))
		if ending == "killed" {
			require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
		}
		return
	}
	t.Parallel()
	socketDir := func(url string) string {
		config, err := pgx.ParseConfig(url)
		require.NoError(t, err)
		return config.Host
	}
	self, err := os.Executable()
	require.NoError(t, err)
	script := fmt.Sprintf(`for ending in killed passes; do %s=$ending "$0" -test.run=%s & done; wait`, packageVariable, t.Name())

	output, err := exec.CommandContext(t.Context(), "sh", "-c", script, self).Output()

	require.NoError(t, err, "%s", output)
	urls := regexp.MustCompile(`postgres://\S+`).FindAllString(string(output), -1)
	require.Len(t, urls, 2, "%s", output)
	dir := socketDir(urls[0])
	require.Equal(t, dir, socketDir(urls[1]))
	require.NotEqual(t, dir, socketDir(pgtest.URL(t)), "another run has another server")
	require.Eventually(t, func() bool {
		_, err := os.Stat(dir)
		return os.IsNotExist(err)
	}, 30*time.Second, 10*time.Millisecond)
}
