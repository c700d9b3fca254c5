package e2e_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCLIDropsRepeatsOnlyOfAGivenNameAndCountsThem(t *testing.T) {
	s := newUserShell(t)
	s.Expect(http.StatusNoContent, http.MethodPost, s.topic+"/deduplicationEnabled", "true")
	s.write("in", `{"payload":"a","sequenceId":1}`+"\n"+`{"payload":"b","sequenceId":2}`+"\n")
	const produce = "pulsub produce --topic $T --format jsonl --file in"
	s.run(produce + "; " + produce + "; " + produce + " --user pulsub-cli")
	require.EqualValues(t, 6, s.Stats(s.topic).MsgInCounter)

	s.fails(0, `echo '{"payload":"c","sequenceId":3}' >> in; `+produce+" --user pulsub-cli", "messages dropped as repeats: 2.")
	require.EqualValues(t, 7, s.Stats(s.topic).MsgInCounter)
}
