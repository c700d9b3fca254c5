package translate

// CheckProduced and CheckEnveloped are CheckMessage, for callers that still tell them apart.
var CheckProduced, CheckEnveloped = CheckMessage, CheckMessage
