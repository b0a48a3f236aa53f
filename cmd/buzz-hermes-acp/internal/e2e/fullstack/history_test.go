package fullstack

import "buzz-hermes-acp/runtime/check"

// wantHistory checks that the record has the scenario's kinds of turn and its approvals, with names.
func (s *scenario) wantHistory() {
	table := s.env.MustRun("", "history", "--all").Stdout
	s.env.T.Logf("history:\n%s%s", table, s.env.MustRun("", "history", "--all", "--by", "person").Stdout)
	const owner = `Owner \(\w+\)`
	for _, row := range []string{
		`#ops \S+ +\S+ +answered +[1-9]\d* +\$0\.0\d+ +terminal\n`, `DM \S+ +\S+ +answered`, `#ops \S+ +\S+ +stopped`, `DM \S+ +\S+ +silent`,
		`#ops \S+ +\S+ +approved +` + owner + `, reaction, released: rm -rf ./granted\n`,
		`#ops \S+ +\S+ +denied +` + owner + `, reply, withheld: rm -rf ./denied\n`,
	} {
		check.Matches(s.env.T, table, owner+" +"+row)
	}
	check.Matches(s.env.T, table, `Second \(\w+\) agent +#ops`)
}
