package auth

// DefaultRoleClaim is the claim that names a token's role, as in Pulsar.
const DefaultRoleClaim = "sub"

// Settings say how callers are told apart. With no key, everyone may do everything.
type Settings struct {
	SecretFile    string
	PublicKeyFile string
	JWKSURL       string

	Audience, Issuer string
	RoleClaim        string
	SuperuserRoles   []string
	AnonymousRole    string
}

// IsOn tells whether callers need a token.
func (s *Settings) IsOn() bool { return s.SecretFile != "" || s.PublicKeyFile != "" || s.JWKSURL != "" }
