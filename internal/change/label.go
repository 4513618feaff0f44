package change

// Label puts a member's label before the summaries of the member's changes.
func Label(label string, changes []Change) []Change {
	for i, c := range changes {
		if c.Summary != "" {
			changes[i].Summary = label + ": " + c.Summary
		}
	}
	return changes
}
