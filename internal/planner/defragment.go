package planner

import "slices"

// NextDefragment chooses the next step for members whose databases are to be defragmented: the followers, then a transfer of
// leadership, then the former leader. A member serves nothing meanwhile, and a leader would hold up every write.
func (s State) NextDefragment(due []uint64) Step {
	due = slices.DeleteFunc(slices.Clone(due), func(id uint64) bool { e := s.Entry(id); return e.ID == 0 || e.Learner })
	if len(due) == 0 {
		return Step{}
	}
	SortForRoll(due, func(id uint64) (up, leads bool) { return true, id == s.Leader })
	if _, err := s.MayTakeAway(ToDefragment, due[0]); err != nil {
		return Step{Kind: Stop, Err: err}
	}
	if others, _ := s.Voters(due[0]); due[0] == s.Leader && others > 0 {
		return s.transfer()
	}
	return Step{Kind: Defragment, Member: due[0]}
}
