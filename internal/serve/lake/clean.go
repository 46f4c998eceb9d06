package lake

import "context"

func (m *many) keepClean(ctx context.Context) {}
