package fullstack

import "buzz-hermes-acp/runtime/check"

// wantHistory checks that the record has the scenario's kinds of turn and its approvals, with names.
func (s *scenario) wantHistory() {
	table := s.env.MustRun("", "history", "--all").Stdout
	s.env.T.Logf("history:\n%s%s", table, s.env.MustRun("", "history", "--all", "--by", "person").Stdout)
	const owner = `Owner \(\w+\)`
	for _, row := range []string{
		`#ops \S+ @Hermes +\S+ +answered +[1-9]\d* +\$0\.0\d+ +terminal\n`, `DM \S+ @Hermes +\S+ +answered`, `#ops \S+ @Hermes +\S+ +stopped`, `DM \S+ @Second +\S+ +silent`,
		`#ops \S+ @Hermes +\S+ +approved +` + owner + `, reaction, released: rm -rf ./granted\n`,
		`#ops \S+ @Hermes +\S+ +denied +` + owner + `, reply, withheld: rm -rf ./denied\n`,
	} {
		check.Matches(s.env.T, table, owner+" +"+row)
	}
	check.Matches(s.env.T, table, `Second \(\w+\) agent +#ops`)
}
